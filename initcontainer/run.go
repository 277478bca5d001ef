package initcontainer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// session is one run. What it has learnt survives a failed attempt, so that a
// later step's failure never costs a second login.
type session struct {
	*settings
	log     *slog.Logger
	servers *consul.Servers

	// savedToken is from an earlier run in this pod, and not yet checked.
	savedToken string
	token      string
	// earlyLogins counts those that came before the last binding rule did.
	earlyLogins int

	keyring    consul.Keyring
	dnsToken   string
	datacenter string
	connectCA  string
	// inheritedID is the node ID of an earlier agent on this machine.
	inheritedID string

	// advertisement is set for an exposed server.
	advertisement *contract.Advertisement
}

func run(ctx context.Context, s *settings, log *slog.Logger) error {
	job := &session{settings: s, log: log, datacenter: s.Datacenter}
	if err := job.readFiles(); err != nil {
		return err
	}
	if s.AdvertiseFile != "" {
		if err := job.awaitAddress(ctx); err != nil {
			return err
		}
	} else if job.needsConsul() {
		var err error
		if job.servers, err = consul.NewServers(s.consul); err != nil {
			return err
		}
		defer job.servers.Close()
		// Start anywhere, so that a rollout spreads over the servers' connection limits.
		job.servers.Rotate(rand.IntN(len(s.consul.Servers))) //nolint:gosec // Not a secret.
		if err := job.retry(ctx); err != nil {
			job.abandon(ctx)
			return err
		}
	}
	if err := job.writeFiles(); err != nil {
		job.abandon(ctx)
		return err
	}
	job.seedKeyring()
	log.Info("ready", "token", s.TokenFile, "config", s.ConfigDir)
	return nil
}

func (s *session) needsConsul() bool {
	return s.AuthMethod != "" || s.needsGossipKey() || s.needsDatacenter() || s.ConnectCA
}

func (s *session) attempt(ctx context.Context) error {
	client, err := s.servers.Connect(ctx)
	if err != nil {
		return err
	}
	if s.AuthMethod != "" {
		if err := s.ensureToken(ctx, client); err != nil {
			return err
		}
	}
	return s.fetch(ctx, client)
}

// retry repeats attempt while its failure can heal, until the deadline.
func (s *session) retry(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()

	// The cap keeps Consul's login queue fed when many pods wait for a connection.
	policy := &backoff.ExponentialBackOff{
		InitialInterval: 200 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 1.6, MaxInterval: 5 * time.Second,
	}
	var last error
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := s.attempt(ctx)
		// An attempt that the deadline cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if problem := new(consul.Problem); err != nil && (!errors.As(err, &problem) || !problem.Heals) {
			return struct{}{}, backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, wait time.Duration) {
		s.servers.Rotate(1)
		s.log.Warn("trying again", "in", wait.Round(time.Millisecond), "error", err)
	}))

	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("gave up after %s: %w", s.Timeout, last)
	case ctx.Err() != nil:
		return fmt.Errorf("stopped by a signal: %w", last)
	}
	return last
}
