package images_test

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/images"
)

// newRelease is of a module with three empty programs, in a new directory each
// time: the product itself takes minutes to compile for a second architecture.
func newRelease(t *testing.T) images.Release {
	t.Helper()
	root := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, "go.mod"), []byte("module example.test/m\n"), 0o600))
	for _, spec := range images.Product() {
		for _, program := range spec.Programs {
			dir := filepath.Join(root, "cmd", program)
			require.NoError(t, os.MkdirAll(dir, 0o750))
			require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\nfunc main() {}\n"), 0o600))
		}
	}
	return images.Release{
		Root: root, Registry: images.DefaultRegistry, Tag: images.DefaultTag, Arches: []string{runtime.GOARCH}, Out: io.Discard,
	}
}

func serve(t *testing.T, handler http.Handler) string {
	t.Helper()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func regularFiles(t *testing.T, image v1.Image) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	archive := tar.NewReader(mutate.Extract(image))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		assert.Zero(t, header.Mode&0o022, "%s is writable by the image's user", header.Name)
		if header.Typeflag != tar.TypeDir {
			files[header.Name], err = io.ReadAll(archive)
			require.NoError(t, err)
		}
	}
}

func TestTwoClonesBuildTheSameDigestsAndArchives(t *testing.T) {
	build := func() (digests string, archives [][]byte) {
		var out strings.Builder
		release, dir := newRelease(t), t.TempDir()
		release.Out = &out
		paths, err := release.Archive(t.Context(), dir)
		require.NoError(t, err)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			archives = append(archives, content)
		}
		return strings.ReplaceAll(out.String(), dir, ""), archives
	}
	firstDigests, first := build()
	secondDigests, second := build()

	assert.Equal(t, 2, strings.Count(firstDigests, "sha256:"))
	assert.Equal(t, firstDigests, secondDigests)
	assert.True(t, bytes.Equal(bytes.Join(first, nil), bytes.Join(second, nil)), "the archives differ")
}

func TestAnImageHoldsOnlyItsProgramsAndThePublicRoots(t *testing.T) {
	paths, err := newRelease(t).Archive(t.Context(), t.TempDir())
	require.NoError(t, err)
	for i, want := range []struct {
		tag      string
		programs []string
	}{
		{"ghcr.io/legate-k8s/legate:0.1.0", []string{"legate", "legate-webhook", "server-acl-init"}},
		{"ghcr.io/legate-k8s/client-acl-init:0.1.0", []string{"client-acl-init"}},
	} {
		tag, err := name.NewTag(want.tag)
		require.NoError(t, err)
		image, err := tarball.ImageFromPath(paths[i], &tag)
		require.NoError(t, err)
		config, err := image.ConfigFile()
		require.NoError(t, err)
		assert.Equal(t, "65532:65532", config.Config.User)
		assert.Equal(t, []string{"/" + want.programs[0]}, config.Config.Entrypoint)

		files := regularFiles(t, image)
		assert.Len(t, files, len(want.programs)+1)
		for _, program := range want.programs {
			assert.True(t, bytes.HasPrefix(files[program], []byte("\x7fELF")), "/%s is no Linux program", program)
		}
		roots := files["etc/ssl/certs/ca-certificates.crt"]
		assert.True(t, x509.NewCertPool().AppendCertsFromPEM(roots))
		assert.Greater(t, bytes.Count(roots, []byte("BEGIN CERTIFICATE")), 50)
	}
}

func TestAPushedTagServesEachArchitectureItsOwnProgram(t *testing.T) {
	var out strings.Builder
	release := newRelease(t)
	release.Registry = serve(t, registry.New(registry.Logger(log.New(io.Discard, "", 0)))) + "/team/"
	release.Arches, release.Out = []string{"amd64", "arm64"}, &out
	require.NoError(t, release.Push(t.Context()))

	const machineOffset = 18 // of e_machine in an ELF header
	for _, spec := range images.Product() {
		tag, err := name.NewTag(release.Registry + spec.Name + ":0.1.0")
		require.NoError(t, err)
		index, err := remote.Index(tag)
		require.NoError(t, err)
		require.NoError(t, validate.Index(index))
		digest, err := index.Digest()
		require.NoError(t, err)
		assert.Contains(t, out.String(), tag.String()+"@"+digest.String())

		for arch, machine := range map[string]byte{"amd64": 62, "arm64": 183} {
			image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
			require.NoError(t, err)
			assert.Equal(t, machine, regularFiles(t, image)[spec.Name][machineOffset], "%s for %s", spec.Name, arch)
		}
	}
}

func TestARefusedPushSaysToLogIn(t *testing.T) {
	release := newRelease(t)
	release.Registry = serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	assert.ErrorContains(t, release.Push(t.Context()), "logged in to "+release.Registry)
}

func TestBadSettingsAreNamedAndWriteNothing(t *testing.T) {
	for want, spoil := range map[string]func(*images.Release){
		`registry "team"`: func(r *images.Release) { r.Registry = "team" },
		`tag "a/b"`:       func(r *images.Release) { r.Tag = "a/b" },
		"no architecture": func(r *images.Release) { r.Arches = nil },
		"linux/z80":       func(r *images.Release) { r.Arches = append(r.Arches, "z80") },
	} {
		release, dir := newRelease(t), filepath.Join(t.TempDir(), "dist")
		spoil(&release)
		_, err := release.Archive(t.Context(), dir)
		require.ErrorContains(t, err, want)
		assert.NoDirExists(t, dir)
	}
}

func TestNoShippedProgramLinksTheImageBuilder(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/...").Output()
	require.NoError(t, err)
	assert.Contains(t, string(packages), "legate/cmd/client-acl-init")
	assert.NotContains(t, string(packages), "go-containerregistry")
	assert.NotContains(t, string(packages), "x509roots")
}
