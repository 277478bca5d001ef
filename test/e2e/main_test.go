//go:build e2e

// Package e2e installs the real chart and images in a cluster with kubelets,
// against a Consul server that is a pod in another. docs/testing.md says how to run it.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sync/errgroup"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/images"
	"github.com/legate-k8s/legate/test/e2e/cluster"
	"github.com/legate-k8s/legate/test/harness"
)

// appImage is Consul's image under a name that does not look like an agent's:
// an app with a shell and the consul CLI.
const appImage = "example.test/app:1"

// What TestMain sets up for every test.
var (
	// servers runs Consul. clients runs legate, and has a spare node that only some pods tolerate.
	servers, clients *kube
	consul           *consulServer
	consulImage      string
	// archives holds Consul's image, then the product's.
	archives []string
	root     string
	// scratch is a directory that lasts for the run.
	scratch string
)

func TestMain(m *testing.M) {
	// The parallel tests mostly wait, so the number of cores is the wrong limit.
	err := flag.Set("test.parallel", "16")
	flag.Parse()
	code := 1
	if err == nil {
		code, err = run(context.Background(), m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		code = 1
	}
	os.Exit(code)
}

func run(ctx context.Context, m *testing.M) (code int, err error) {
	if root, err = harness.Root(); err != nil {
		return 0, err
	}
	if err := putToolsOnPath(); err != nil {
		return 0, err
	}
	// make names bin/ without building it for this suite. Unset, the harness builds what a test runs.
	if err := os.Unsetenv("LEGATE_BIN"); err != nil {
		return 0, err
	}
	keep := os.Getenv("E2E_KEEP") != ""
	provider, err := cluster.Choose(ctx, os.Getenv("E2E_PROVIDER"), keep)
	if err != nil {
		return 0, err
	}
	if !keep {
		if err := provider.RemoveAll(ctx); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, provider.RemoveAll(ctx)) }()
	}
	state, err := cluster.StateDir()
	if err != nil {
		return 0, err
	}
	// Under a fixed name, so that a killed run's archives go with the next run.
	scratch = filepath.Join(state, "scratch")
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := setUp(ctx, provider); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// putToolsOnPath lets the scripts find what the harness finds.
func putToolsOnPath() error {
	var dirs []string
	for _, program := range []string{"consul", "helm", "kubectl"} {
		path, err := harness.Program(program)
		if err == nil {
			dirs = append(dirs, filepath.Dir(path))
		} else if program != "consul" { // kind pulls Consul's image instead.
			return err
		}
	}
	return os.Setenv("PATH", strings.Join(append(dirs, os.Getenv("PATH")), string(os.PathListSeparator)))
}

func setUp(ctx context.Context, provider cluster.Provider) error {
	slog.Info("starting two clusters and building the images")
	var starting errgroup.Group
	starting.Go(func() (err error) {
		servers, err = startKube(ctx, provider, cluster.Spec{Name: "servers", Nodes: []int{1}, Ports: []int{contract.HTTPSPort}})
		return err
	})
	starting.Go(func() (err error) {
		clients, err = startKube(ctx, provider, cluster.Spec{Name: "clients", Nodes: []int{2, 3}})
		return err
	})
	starting.Go(func() error { return buildArchives(ctx, provider) })
	if err := starting.Wait(); err != nil {
		return err
	}

	slog.Info("loading the images and starting Consul")
	var loading errgroup.Group
	loading.Go(func() (err error) {
		if err = servers.Load(ctx, servers.mainNode(), archives[0]); err == nil {
			consul, err = startConsul(ctx)
		}
		return err
	})
	for _, node := range clients.Nodes() {
		loading.Go(func() error { return prepareNode(ctx, node) })
	}
	loading.Go(func() error { return removeLeftovers(ctx) })
	return loading.Wait()
}

func buildArchives(ctx context.Context, provider cluster.Provider) (err error) {
	var image v1.Image
	if consulImage, image, err = provider.ConsulImage(ctx); err != nil {
		return err
	}
	tagged := map[name.Tag]v1.Image{}
	for _, text := range []string{consulImage, appImage} {
		tag, err := name.NewTag(text)
		if err != nil {
			return err
		}
		tagged[tag] = image
	}
	path := filepath.Join(scratch, "consul.tar")
	if err := tarball.MultiWriteToFile(path, tagged); err != nil {
		return err
	}
	product, err := images.Release{
		Root: root, Registry: images.DefaultRegistry, Tag: images.DefaultTag, Arches: []string{runtime.GOARCH}, Out: os.Stderr,
	}.Archive(ctx, scratch)
	archives = append([]string{path}, product...)
	return err
}
