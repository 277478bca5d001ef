package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"time"

	"github.com/legate-k8s/legate/internal/discover/query"
)

// maxOutput is room for some 60,000 addresses.
const maxOutput = 1 << 20

func lookUpByProgram(ctx context.Context, q query.Query) (servers []query.Server, err error) {
	var stdout, stderr boundedText
	cmd := exec.CommandContext(ctx, q.Command[0], q.Command[1:]...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// A child of the program may hold its output open for ever.
	cmd.WaitDelay = time.Second
	err = cmd.Run()
	switch {
	case stdout.full:
		return nil, errors.New("it printed over 1 MiB: it must print only IP addresses")
	case err != nil:
		return nil, errors.Join(cmp.Or(ctx.Err(), err), stderr.asError())
	}
	for i, word := range strings.Fields(strings.TrimPrefix(stdout.text.String(), "\ufeff")) {
		server := query.Server{IP: ip(word)}
		if withPort, err := netip.ParseAddrPort(word); err == nil {
			server = query.Server{IP: withPort.Addr().Unmap(), Port: withPort.Port()}
		}
		if !server.IP.IsValid() {
			// Not quoted: the wrong program may print a token.
			return nil, fmt.Errorf("word %d of its output is no IP address: it must print only addresses, separated by spaces or lines", i+1)
		}
		servers = append(servers, server)
	}
	return servers, nil
}

// boundedText fails once it is full, which ends a program that never stops printing.
type boundedText struct {
	text strings.Builder
	full bool
}

func (b *boundedText) Write(p []byte) (int, error) {
	if b.full = b.text.Len()+len(p) > maxOutput; b.full {
		return 0, errors.New("too much output")
	}
	return b.text.Write(p)
}

func (b *boundedText) asError() error {
	if b.text.Len() == 0 {
		return nil
	}
	return fmt.Errorf("(it said: %s)", strings.TrimSpace(b.text.String()))
}
