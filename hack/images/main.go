// Command images builds legate's container images, as archives or into a
// registry. Run it from the module's root, or through `make images`.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"github.com/legate-k8s/legate/internal/images"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}

func run() error {
	release := images.Release{Root: ".", Out: os.Stdout}
	flag.StringVar(&release.Registry, "registry", images.DefaultRegistry, "the `host/path` that comes before each image's name")
	flag.StringVar(&release.Tag, "tag", images.DefaultTag, "the images' `tag`")
	arches := flag.String("arch", "amd64,arm64", "`architectures`, separated by commas")
	dir := flag.String("out", "dist", "the `directory` for the archives")
	push := flag.Bool("push", false, "push to the registry instead of writing archives")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: see -help for the flags", flag.Arg(0))
	}
	release.Arches = strings.Fields(strings.ReplaceAll(*arches, ",", " "))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	fmt.Fprintf(os.Stderr, "Compiling for %s. The first build of each takes a few minutes.\n", *arches)
	if *push {
		return release.Push(ctx)
	}
	_, err := release.Archive(ctx, *dir)
	return err
}
