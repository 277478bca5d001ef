// Package manifest applies the webhook's patches to manifests offline. It edits
// the parsed documents in place, so that their order, comments and unknown
// fields survive.
package manifest

import (
	"fmt"
	"io"
	"strings"

	"github.com/legate-k8s/legate/internal/textfile"
)

// maxFileSize is far above any chart's render. Parsed, a file takes about 30 times its size.
const maxFileSize = 32 << 20

// PatchFunc returns the JSON Patch for a pod or pod template, or nil for none.
type PatchFunc func(pod []byte, namespace, workload string) (patch []byte, warnings []string, err error)

// Options is what Inject needs.
type Options struct {
	Patch PatchFunc
	// Namespace is for objects that name none.
	Namespace string
	// Format is yaml or json.
	Format   string
	Stdin    io.Reader
	Warnings io.Writer
}

// Inject writes the files' documents to out, patched. On any error it writes nothing.
func Inject(out io.Writer, files []string, options Options) error {
	render, known := renderers[strings.ToLower(options.Format)]
	if !known {
		return fmt.Errorf("--output is %q: use yaml or json", options.Format)
	}
	var all []document
	for _, file := range files {
		documents, err := options.injectFile(file)
		if err != nil {
			return err
		}
		all = append(all, documents...)
	}
	text, err := render(all)
	if err != nil {
		return err
	}
	_, err = out.Write(text)
	return err
}

func (o *Options) injectFile(file string) ([]document, error) {
	text, err := o.read(file)
	if err != nil {
		return nil, err
	}
	if file == "-" {
		file = "standard input"
	}
	documents, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s has no documents: did the command that wrote it fail?", file)
	}
	for _, document := range documents {
		w := walker{Options: o, file: file}
		if err := w.visit(document.root(), typeMeta{}, 0); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

func (o *Options) read(file string) (string, error) {
	if file != "-" {
		return textfile.Read(file, maxFileSize)
	}
	text, err := textfile.Decode(o.Stdin, maxFileSize)
	if err != nil {
		return "", fmt.Errorf("standard input: %w", err)
	}
	return text, nil
}
