package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// Root returns the repository's top directory.
var Root = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod above the working directory: run this inside the repository")
})

// Program finds a third-party program: in KUBEBUILDER_ASSETS, then in the
// tools directory (LEGATE_TOOLS, or .tools), then on PATH.
func Program(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	tools := os.Getenv("LEGATE_TOOLS")
	if tools == "" {
		tools = filepath.Join(root, ".tools")
	}
	dirs := []string{filepath.Join(tools, "bin"), filepath.Join(tools, "conda", "bin")}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		dirs = append([]string{assets}, dirs...)
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is neither in %s nor on PATH: run hack/tools.sh %s", name, tools, name)
	}
	return path, nil
}

var binaries sync.Map

// Binary returns one of legate's own programs. make names the directory that
// it built them in with LEGATE_BIN. Under a plain go test, each is brought up
// to date in bin/ when first asked for, so a stale build is never tested.
func Binary(name string) (string, error) {
	if dir := os.Getenv("LEGATE_BIN"); dir != "" {
		return exec.LookPath(filepath.Join(dir, name))
	}
	once, _ := binaries.LoadOrStore(name, sync.OnceValues(func() (string, error) { return build(name) }))
	return once.(func() (string, error))() //nolint:forcetypeassert // stored on the line above
}

func build(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", name)
	cmd := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "./cmd/"+name)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", name, err, out)
	}
	return path, nil
}
