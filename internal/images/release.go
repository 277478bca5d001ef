package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/renameio/v2"
)

// Release builds the product's images, and archives or pushes them.
type Release struct {
	// Root is the module's directory.
	Root string
	// Registry is what comes before the image's name, such as DefaultRegistry.
	Registry string
	Tag      string
	Arches   []string
	// Out gets a line for each result, with its digest.
	Out io.Writer
}

// built is one image, in the order of Release.Arches.
type built struct {
	name   string
	tag    name.Tag
	images []v1.Image
}

// Archive writes one archive for each image and architecture into dir, and returns their paths.
func (r Release) Archive(ctx context.Context, dir string) ([]string, error) {
	all, err := r.build(ctx)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("making the archives' directory: %w", err)
	}
	var paths []string
	for _, b := range all {
		for i, image := range b.images {
			path := filepath.Join(dir, fmt.Sprintf("%s_%s_linux_%s.tar", b.name, r.Tag, r.Arches[i]))
			if err := WriteArchive(path, b.tag, image); err != nil {
				return nil, err
			}
			if err := r.report(path+" ", image); err != nil {
				return nil, err
			}
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// Push sends each image as one index of all its architectures, with the credentials of `docker login`.
func (r Release) Push(ctx context.Context) error {
	all, err := r.build(ctx)
	if err != nil {
		return err
	}
	for _, b := range all {
		var index v1.ImageIndex = empty.Index
		for i, image := range b.images {
			index = mutate.AppendManifests(index, mutate.IndexAddendum{
				Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: r.Arches[i]}},
			})
		}
		err := remote.WriteIndex(b.tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
		if err != nil {
			return fmt.Errorf("pushing %s: %w\nCheck the registry's name, and that you are logged in to %s with the right to push",
				b.tag, err, b.tag.RegistryStr())
		}
		if err := r.report(b.tag.String()+"@", index); err != nil {
			return err
		}
	}
	return nil
}

// build finishes every image before any is written, so that a failure leaves no partial release.
func (r Release) build(ctx context.Context) ([]built, error) {
	if len(r.Arches) == 0 {
		return nil, errors.New("no architecture was given: name at least one, such as amd64")
	}
	var all []built
	for _, spec := range Product() {
		// Strict, or a name with no host would be pushed to Docker Hub.
		tag, err := name.NewTag(strings.TrimSuffix(r.Registry, "/")+"/"+spec.Name+":"+r.Tag, name.StrictValidation)
		if err != nil {
			return nil, fmt.Errorf("registry %q and tag %q make no image name: %w\nWrite them like %s and %s",
				r.Registry, r.Tag, err, DefaultRegistry, DefaultTag)
		}
		b := built{name: spec.Name, tag: tag}
		for _, arch := range r.Arches {
			image, err := spec.Build(ctx, r.Root, arch)
			if err != nil {
				return nil, err
			}
			b.images = append(b.images, image)
		}
		all = append(all, b)
	}
	return all, nil
}

func (r Release) report(prefix string, result interface{ Digest() (v1.Hash, error) }) error {
	digest, err := result.Digest()
	if err == nil {
		_, err = fmt.Fprintf(r.Out, "%s%s\n", prefix, digest)
	}
	return err
}

// WriteArchive writes the format that `docker load`, `kind load image-archive` and `ctr images import` read.
func WriteArchive(path string, tag name.Tag, image v1.Image) error {
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o644))
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	defer func() { _ = file.Cleanup() }()
	if err = tarball.Write(tag, image, file); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
