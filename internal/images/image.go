// Package images builds legate's container images without Docker. The same
// source and Go version always give the same digests.
//
// It is for hack/images and the end-to-end tests. No shipped binary imports it.
package images

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/legate-k8s/legate/internal/contract"
)

// Where the chart looks for the images unless it is told otherwise.
const (
	DefaultRegistry = "ghcr.io/legate-k8s"
	DefaultTag      = contract.Version
)

// rootsFile is the first place where Go looks for the system's roots on Linux.
const rootsFile = "etc/ssl/certs/ca-certificates.crt"

// Spec names an image and the programs in its root. The first is the entrypoint.
type Spec struct {
	Name     string
	Programs []string
}

// Product lists the images that legate ships. client-acl-init is alone in
// its image because every node pulls it.
func Product() []Spec {
	return []Spec{
		{Name: "legate", Programs: []string{"legate", "legate-webhook", "server-acl-init"}},
		{Name: "client-acl-init", Programs: []string{"client-acl-init"}},
	}
}

// Assemble makes the image from programs that were compiled for arch into binDir.
func (s Spec) Assemble(binDir, arch string) (v1.Image, error) {
	var programs []File
	for _, program := range s.Programs {
		content, err := os.ReadFile(filepath.Join(binDir, program))
		if err != nil {
			return nil, fmt.Errorf("assembling the %s image: %w", s.Name, err)
		}
		programs = append(programs, File{Path: program, Mode: 0o755, Content: content})
	}
	config := v1.Config{
		Entrypoint: []string{"/" + s.Programs[0]},
		Env:        []string{"PATH=/"},
		// The kubelet can check runAsNonRoot only against a number.
		User:   fmt.Sprintf("%d:%[1]d", contract.ImageUser),
		Labels: map[string]string{"org.opencontainers.image.title": s.Name},
	}
	// The roots have a layer to themselves, which both images and most releases share.
	return New(arch, config, publicRoots(), programs)
}

// New makes a Linux image from nothing but the given layers.
func New(arch string, config v1.Config, layers ...[]File) (v1.Image, error) {
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, fmt.Errorf("configuring an image: %w", err)
	}
	for _, files := range layers {
		layer, err := newLayer(files)
		if err != nil {
			return nil, err
		}
		if image, err = mutate.AppendLayers(image, layer); err != nil {
			return nil, fmt.Errorf("adding a layer: %w", err)
		}
	}
	return image, nil
}

// publicRoots holds Mozilla's roots, less those that are trusted only under a
// condition, which a PEM file cannot express.
func publicRoots() []File {
	var roots bytes.Buffer
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate}))
		}
	}
	return []File{
		{Path: "etc/", Mode: 0o755},
		{Path: "etc/ssl/", Mode: 0o755},
		{Path: "etc/ssl/certs/", Mode: 0o755},
		{Path: rootsFile, Mode: 0o644, Content: roots.Bytes()},
	}
}
