// Package initcontainer is what client-acl-init does: log in to Consul, wait
// until the token is usable, and write the token and the agent's config.
package initcontainer

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// Exit codes.
const (
	exitFailed = 1
	exitUsage  = 2
)

// Main runs client-acl-init with its arguments, and returns its exit code.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	s, err := parseSettings(args, stdout)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		s.fail(stderr, err)
		return exitUsage
	case s.version:
		_, _ = fmt.Fprintln(stdout, "client-acl-init", contract.Version)
		return 0
	}
	if err := run(ctx, s, s.logger(stderr)); err != nil {
		s.fail(stderr, err)
		return exitFailed
	}
	// From this, legate doctor knows which pods predate a new CA.
	if s.ca != "" {
		s.report(contract.TrustedCAs + " " + strings.Join(consul.Fingerprints(s.ca), " "))
	}
	return 0
}

func (s *settings) logger(stderr io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: s.level}
	if s.LogJSON {
		return slog.New(slog.NewJSONHandler(stderr, options))
	}
	return slog.New(slog.NewTextHandler(stderr, options))
}

// report writes the termination message, which kubectl describe shows.
func (s *settings) report(message string) {
	// The kubelet makes the default file. Outside a pod there is none, and none is wanted.
	mode := os.O_WRONLY | os.O_TRUNC
	if s.terminationLog != defaultTerminationLog {
		mode |= os.O_CREATE
	}
	if file, openErr := os.OpenFile(s.terminationLog, mode, fileMode); openErr == nil {
		_, _ = fmt.Fprintln(file, message)
		_ = file.Close()
	}
}

func (s *settings) fail(stderr io.Writer, err error) {
	s.report(err.Error())
	if s.LogJSON {
		s.logger(stderr).Error(err.Error())
	} else {
		_, _ = fmt.Fprintln(stderr, "client-acl-init:", err)
	}
}
