package cluster

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/legate-k8s/legate/internal/images"
)

//go:embed consul-entrypoint.sh
var consulEntrypoint []byte

// ConsulImage stands in for the official image, since these nodes pull nothing:
// the consul on PATH, with that image's name, user, directories and way of starting.
func (*namespaces) ConsulImage(ctx context.Context) (string, v1.Image, error) {
	printed, err := Run(ctx, "consul", "version")
	if err != nil {
		return "", nil, err
	}
	version := regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(printed)
	base, err := busybox(ctx)
	if err != nil {
		return "", nil, err
	}
	consul, err := program("consul")
	if err != nil {
		return "", nil, err
	}
	const uid, gid = 100, 1000
	image, err := images.New(runtime.GOARCH, v1.Config{
		Env:        []string{"PATH=/bin"},
		Entrypoint: []string{"docker-entrypoint.sh"},
		Cmd:        []string{"agent", "-dev", "-client", "0.0.0.0"},
	}, base, []images.File{
		consul,
		{Path: "bin/docker-entrypoint.sh", Mode: 0o755, Content: consulEntrypoint},
		{Path: "etc/", Mode: 0o755},
		{Path: "etc/passwd", Mode: 0o644, Content: fmt.Appendf(nil, "root:x:0:0::/:/bin/sh\nconsul:x:%d:%d::/:/bin/sh\n", uid, gid)},
		{Path: "etc/group", Mode: 0o644, Content: fmt.Appendf(nil, "root:x:0:\nconsul:x:%d:\n", gid)},
		{Path: "consul/", Mode: 0o755, UID: uid, GID: gid},
		{Path: "consul/config/", Mode: 0o755, UID: uid, GID: gid},
		{Path: "consul/data/", Mode: 0o755, UID: uid, GID: gid},
	})
	return "hashicorp/consul:" + version, image, err
}

// writeSandboxImage makes what node.sh names as containerd's sandbox_image.
func writeSandboxImage(ctx context.Context, path string) error {
	files, err := busybox(ctx)
	if err != nil {
		return err
	}
	image, err := images.New(runtime.GOARCH, v1.Config{Cmd: []string{"/bin/sleep", "2147483647"}}, files)
	if err != nil {
		return err
	}
	tag, err := name.NewTag("example.test/sandbox:1")
	if err != nil {
		return err
	}
	return images.WriteArchive(path, tag, image)
}

func busybox(ctx context.Context) ([]images.File, error) {
	binary, err := program("busybox")
	if err != nil {
		return nil, err
	}
	files := []images.File{{Path: "tmp/", Mode: 0o1777}, {Path: "bin/", Mode: 0o755}, binary}
	applets, err := Run(ctx, "busybox", "--list")
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			files = append(files, images.File{Path: "bin/" + applet, Mode: 0o777, Link: "busybox"})
		}
	}
	return files, err
}

// program takes a statically linked program from PATH.
func program(name string) (images.File, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return images.File{}, err
	}
	content, err := os.ReadFile(path)
	return images.File{Path: "bin/" + name, Mode: 0o755, Content: content}, err
}
