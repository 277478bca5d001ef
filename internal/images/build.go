package images

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Build compiles the image's programs from cmd/ in the module at root, and assembles it.
func (s Spec) Build(ctx context.Context, root, arch string) (v1.Image, error) {
	binDir, err := os.MkdirTemp("", "legate-image-")
	if err != nil {
		return nil, fmt.Errorf("building the %s image: %w", s.Name, err)
	}
	defer func() { _ = os.RemoveAll(binDir) }()

	// No path, commit or build ID enters the programs, so every clone builds the same bytes.
	args := []string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", binDir}
	for _, program := range s.Programs {
		args = append(args, "./cmd/"+program)
	}
	build := exec.CommandContext(ctx, "go", args...)
	build.Dir = root
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compiling the %s image for linux/%s: %w\n%s", s.Name, arch, err, output)
	}
	return s.Assemble(binDir, arch)
}
