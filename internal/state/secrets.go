package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/textfile"
)

// Secrets is where the secrets of declared tokens come from and go to.
// Each method takes the document of an ACLToken.
type Secrets interface {
	// Given returns the secret that the document names, or "".
	Given(ctx context.Context, d *Document) (string, error)
	// Target describes where the secret goes, or is "" for nowhere.
	Target(d *Document) string
	// Delivered returns what the target holds. It fails if the target must not be written.
	Delivered(ctx context.Context, d *Document) (string, error)
	Deliver(ctx context.Context, d *Document, secret string) error
}

// TokenSpec returns the spec of an ACLToken's document.
func (d *Document) TokenSpec() v1alpha1.ACLTokenSpec {
	if object, ok := d.Object.(*v1alpha1.ACLToken); ok {
		return object.Spec
	}
	return v1alpha1.ACLTokenSpec{}
}

// Files keeps secrets in files, whose paths are relative to their documents.
type Files struct{}

func (d *Document) path(file string) string {
	if filepath.IsAbs(file) {
		return filepath.Clean(file)
	}
	return filepath.Join(filepath.Dir(d.File), file)
}

// Given implements Secrets.
func (Files) Given(_ context.Context, d *Document) (string, error) {
	switch from := d.TokenSpec().SecretFrom; {
	case from.File != "":
		return consul.ReadToken(d.path(from.File))
	case from.SecretName != "":
		return "", errors.New("only the controller reads a Secret: set spec.secretFrom.file too")
	}
	return "", nil
}

// Target implements Secrets.
func (Files) Target(d *Document) string {
	if file := d.TokenSpec().DeliverTo.File; file != "" {
		return d.path(file)
	}
	return ""
}

// Delivered implements Secrets.
func (f Files) Delivered(_ context.Context, d *Document) (string, error) {
	path := f.Target(d)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return "", fmt.Errorf("make its directory first: %w", err)
		}
		return "", nil
	} else if err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file: choose another", path)
	}
	text, err := textfile.Read(path, consul.MaxCredentialSize)
	if text = strings.TrimSpace(text); text != "" && !uuidPattern.MatchString(text) {
		return "", fmt.Errorf("%s holds something other than a token: remove it, or choose another file", path)
	}
	return text, err
}

// Deliver implements Secrets.
func (f Files) Deliver(_ context.Context, d *Document, secret string) error {
	path := f.Target(d)
	// renameio.WriteFile would keep the permissions of a file that is already there.
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err == nil {
		defer func() { _ = file.Cleanup() }()
		_, err = file.WriteString(secret)
	}
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("delivering its secret to %s: %w", path, err)
	}
	return nil
}
