package initcontainer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

const (
	// maxEarlyLogins is small, because a method with hand-made rules never gives legate's role.
	maxEarlyLogins = 4
	// replicationWait is how long one server gets to learn of a new token.
	replicationWait = 5 * time.Second
	logoutTimeout   = 5 * time.Second
)

// ensureToken ends with a token that this server accepts.
func (s *session) ensureToken(ctx context.Context, client *api.Client) error {
	if s.savedToken != "" {
		valid, err := isValid(ctx, client, s.savedToken)
		if err != nil {
			return fmt.Errorf("checking the token in %s: %w", s.TokenFile, consul.Diagnose(err))
		}
		if valid {
			s.log.Info("keeping the token of an earlier run")
			s.token = s.savedToken
		} else {
			s.savedToken = ""
		}
	}
	if s.token == "" {
		if err := s.login(ctx, client); err != nil {
			return err
		}
	}
	return s.awaitToken(ctx, client)
}

// isValid asks the leader, whose "not found" is final.
func isValid(ctx context.Context, client *api.Client, token string) (bool, error) {
	_, _, err := client.ACL().TokenReadSelf((&api.QueryOptions{Token: token, RequireConsistent: true}).WithContext(ctx))
	if err != nil && consul.Diagnose(err).Class == consul.TokenNotFound {
		return false, nil
	}
	return err == nil, err
}

func (s *session) login(ctx context.Context, client *api.Client) error {
	// Read each time: the kubelet renews it.
	bearer, err := consul.ReadToken(s.BearerFile)
	if err != nil {
		return fmt.Errorf("reading the pod's service account token (-bearer-token-file): %w", err)
	}
	s.meta[contract.MetaAttempt] = strconv.FormatInt(time.Now().UnixNano(), 10)
	token, _, err := client.ACL().Login(
		&api.ACLLoginParams{AuthMethod: s.AuthMethod, BearerToken: bearer, Meta: s.meta},
		new(api.WriteOptions).WithContext(ctx))
	if err != nil {
		return fmt.Errorf("logging in to %s: %w", s.AuthMethod, diagnoseLogin(ctx, err))
	}
	s.token = token.SecretID

	if role := s.lastRole(); role != "" && !slices.ContainsFunc(token.Roles, func(link *api.ACLTokenRoleLink) bool { return link.Name == role }) {
		if s.earlyLogins++; s.earlyLogins <= maxEarlyLogins {
			s.logout(ctx, client)
			return &consul.Problem{
				Class: consul.NoBindingRule, Hop: consul.HopBinding, Heals: true,
				Cause: "The token came without the role " + role + ", so the binding rules are not all there yet",
				Fix:   "run server-acl-init, or check that -watch is running.",
			}
		}
		s.log.Warn("the token lacks legate's role, and may not be able to run an agent", "role", role)
	}
	s.log.Info("logged in", "method", s.AuthMethod, "accessor", token.AccessorID)
	return nil
}

// diagnoseLogin knows that this server answered a moment ago, so that silence
// now is most likely further down the path.
func diagnoseLogin(ctx context.Context, err error) *consul.Problem {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return consul.Diagnose(err)
	}
	return &consul.Problem{
		Class: consul.HostUnreachable, Hop: consul.HopAPIServer, Heals: true, Err: err,
		Cause: "Consul took the login and did not answer in time",
		Fix: "either its packets to the auth method's Host are dropped, or logins are queued at 5 a second. " +
			"Open that route, raise init.timeout, or use authMethod.type: jwt.",
	}
}

// lastRole names the role whose binding rule server-acl-init makes last. A
// login between two rules succeeds, with only part of the grant.
func (s *session) lastRole() string {
	cluster := contract.Cluster(s.Cluster)
	switch {
	case cluster == "" || s.pod.namespace == "":
		return ""
	case s.NodeAgent:
		return cluster.ClientRole()
	}
	return cluster.NamespaceRole(s.pod.namespace)
}

// awaitToken waits for a follower to learn of the token. An agent that is told
// "not found" remembers that for its whole cache time.
func (s *session) awaitToken(ctx context.Context, client *api.Client) error {
	query := (&api.QueryOptions{Token: s.token, AllowStale: true}).WithContext(ctx)
	token, err := backoff.Retry(ctx, func() (*api.ACLToken, error) {
		token, _, err := client.ACL().TokenReadSelf(query)
		if err != nil && consul.Diagnose(err).Class != consul.TokenNotFound {
			return nil, backoff.Permanent(err)
		}
		return token, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(replicationWait))
	if err == nil {
		return s.nameService(token)
	}
	problem := consul.Diagnose(err)
	if problem.Class == consul.TokenNotFound {
		problem.Heals, problem.Fix = true, "this server lags behind its leader: check its Raft replication."
		if valid, err := isValid(ctx, client, s.token); err == nil && !valid {
			s.token, s.savedToken = "", ""
		}
	}
	return fmt.Errorf("waiting for the new token: %w", problem)
}

// abandon logs out a token that will not be handed on. A restarted container
// would not find it, and would make another.
func (s *session) abandon(ctx context.Context) {
	if s.token == "" || s.token == s.savedToken {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), logoutTimeout)
	defer cancel()
	if client, err := s.servers.Connect(ctx); err == nil {
		s.logout(ctx, client)
	}
}

// logout may fail: server-acl-init -watch reaps what is left.
func (s *session) logout(ctx context.Context, client *api.Client) {
	if _, err := client.ACL().Logout((&api.WriteOptions{Token: s.token}).WithContext(ctx)); err != nil {
		s.log.Warn("could not log an unused token out", "error", err)
	}
	s.token = ""
}
