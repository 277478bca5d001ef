// Package textfile reads text as editors and shells save it.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file's text as UTF-8 with LF line ends. Its errors name the file.
func Read(path string, limit int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	text, err := Decode(file, limit)
	if pathErr := new(os.PathError); err != nil && !errors.As(err, &pathErr) {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, err
}

// Decode is Read for a stream. A byte order mark chooses the encoding.
func Decode(r io.Reader, limit int) (string, error) {
	decoded := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, int64(limit)+1))
	if err != nil {
		return "", err
	}
	if len(data) > limit {
		return "", fmt.Errorf("it is larger than the limit of %d KiB", limit>>10)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), nil
}
