package authmethod

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
)

// proofError lists every candidate with the reason that it failed.
type proofError struct {
	method     method
	candidates []candidate
}

func (e *proofError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Consul could not verify a test login, so the auth method %s was left as it is.\n", e.method.name)
	for _, c := range e.candidates {
		fmt.Fprintf(&text, "  %s (from %s): %s\n", c.name, c.source, c.failure)
	}
	if e.method.kind == config.MethodJWT {
		return text.String() + "Consul needs the keys that sign this cluster's tokens, and a clock that agrees with the cluster's. " +
			"If authMethod.jwksURL is set, Consul must reach it and trust it by the system's roots or authMethod.caCert; " +
			"unset, the keys are copied into Consul."
	}
	return text.String() + "The Consul servers must reach this cluster's API server. Open that route, set " +
		"externalServers.k8sAuthMethodHost to an address of this cluster that they can reach, or use authMethod.type: jwt."
}

func isUnproved(err error) bool {
	var proof *proofError
	return errors.As(err, &proof)
}

// verdictError is why a config failed its proof, as opposed to why no proof could be made.
type verdictError struct {
	reason string
	class  consul.Class
}

func (v *verdictError) Error() string { return v.reason }

// choose returns the first config that passes. A dry run proves nothing, since a proof writes to Consul.
func (p *pass) choose(ctx context.Context, m method, candidates []candidate, probe string) (candidate, methodConfig, error) {
	for i := range candidates {
		c := &candidates[i]
		if c.failure != "" {
			continue
		}
		if p.DryRun {
			return *c, c.configs[0], nil
		}
		for _, trial := range c.configs {
			err := p.prove(ctx, m.kind, trial, probe)
			var against *verdictError
			if !errors.As(err, &against) {
				return *c, trial, err
			}
			c.failure = against.reason
			if against.class == consul.HostUnreachable {
				break
			}
		}
		p.Log.Info("a candidate failed its test login", "candidate", c.name, "from", c.source, "why", c.failure)
	}
	return candidate{}, methodConfig{}, &proofError{m, candidates}
}

// errSwept means that another copy took our scratch method for one left by a killed run.
var errSwept = api.StatusError{Code: 409, Body: "another server-acl-init deleted the scratch auth method"}

func (p *pass) prove(ctx context.Context, kind string, trial methodConfig, probe string) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := p.proveOnce(ctx, kind, trial, probe)
		var against *verdictError
		tooSoon := errors.As(err, &against) && p.settling && against.class == consul.ReviewerForbidden
		if err != nil && !tooSoon && !errors.Is(err, errSwept) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxTries(5))
	return err
}

// scratchSuffix differs between copies, which must not overwrite each other's
// trial. It stays the same within one, because Consul's leader keeps a client
// for every method name that it has seen, deleted or not.
var scratchSuffix = strings.ToLower(rand.Text()[:12])

// proveOnce logs in and out through a scratch method, which it then deletes with all that it holds.
func (p *pass) proveOnce(ctx context.Context, kind string, trial methodConfig, probe string) error {
	scratch := method{name: string(p.cluster) + "_proof_" + scratchSuffix, kind: kind}
	limited, cancel := context.WithTimeout(ctx, p.ProofTimeout)
	defer cancel()
	created, loginErr := p.testLogin(limited, scratch, trial, probe)

	// Even when interrupted. That Consul answers here also shows that a silence was the candidate's.
	cleanup, cancelCleanup := context.WithTimeout(context.WithoutCancel(ctx), consul.DefaultTimeout)
	defer cancelCleanup()
	left, _, err := p.client.ACL().AuthMethodRead(scratch.name, reading(cleanup))
	if err == nil && left != nil {
		err = p.deleteScratch(cleanup, scratch.name)
	}
	switch {
	case err != nil:
		return failed("making a test login", errors.Join(loginErr, err))
	case loginErr == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case created && left == nil:
		return failed("making a test login", errSwept)
	}
	return judge(loginErr, p.ProofTimeout)
}

func (p *pass) testLogin(ctx context.Context, scratch method, trial methodConfig, probe string) (created bool, err error) {
	acl := p.client.ACL()
	definition := &api.ACLAuthMethod{Name: scratch.name, Type: scratch.kind, Description: p.describe("A test login; safe to delete", purposeProof)}
	convert(trial, &definition.Config)
	if err := last(acl.AuthMethodCreate(definition, writing(ctx))); err != nil {
		return false, err
	}
	rule := &api.ACLBindingRule{
		AuthMethod: scratch.name, Selector: scratch.isAccount(p.Kube.Namespace, probeName(p.cluster)),
		BindType: api.BindingRuleBindTypeService, BindName: scratch.name,
	}
	if err := last(acl.BindingRuleCreate(rule, writing(ctx))); err != nil {
		return true, err
	}
	token, _, err := acl.Login(&api.ACLLoginParams{AuthMethod: scratch.name, BearerToken: probe}, writing(ctx))
	if err != nil {
		return true, err
	}
	// A follower may not know the token yet. It goes with the method in any case.
	if err := second(acl.Logout((&api.WriteOptions{Token: token.SecretID}).WithContext(ctx))); err != nil {
		p.Log.Debug("logging out of the test login", "error", err)
	}
	return true, nil
}

var causes = map[consul.Class]string{
	consul.HostUnreachable: "Consul got no answer",
	consul.HostUntrusted: "the certificate there is not one that this cluster's CA issued for that address, " +
		"so it is another cluster's, or a proxy's whose CA belongs in authMethod.caCert",
	consul.ReviewerRejected:  "it rejected the reviewer's token, so it is probably another cluster",
	consul.ReviewerForbidden: "the reviewer's service account needs create on tokenreviews and get on serviceaccounts",
	consul.BearerRejected:    "this cluster's token was rejected",
	consul.UnknownSigningKey: "none of those keys signed this cluster's token",
}

// judge tells a failure of the candidate from one of Consul or of the operator's token.
func judge(err error, timeout time.Duration) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return &verdictError{fmt.Sprintf("Consul got no answer within %s", timeout), consul.HostUnreachable}
	}
	var reply api.StatusError
	if !errors.As(err, &reply) {
		return failed("making a test login", err)
	}
	problem, said := consul.Diagnose(err), fmt.Sprintf("%.500s", strings.Join(strings.Fields(reply.Body), " "))
	if strings.Contains(said, "Invalid Auth Method") {
		return &verdictError{"Consul refused it: " + said, consul.Unknown}
	}
	if cause, ok := causes[problem.Class]; ok {
		return &verdictError{cause + " (" + said + ")", problem.Class}
	}
	if problem.Class == consul.Unknown && reply.Code == 500 && !strings.Contains(said, "rpc error getting client") {
		return &verdictError{"it did not answer as this cluster would (" + said + ")", consul.Unknown}
	}
	return failed("making a test login", problem)
}

func (p *pass) deleteScratch(ctx context.Context, name string) error {
	err := second(p.client.ACL().AuthMethodDelete(name, writing(ctx)))
	// Newer servers answer so when another copy was quicker.
	if reply := (api.StatusError{}); errors.As(err, &reply) && reply.Code == 404 {
		return nil
	}
	return err
}

// sweep deletes the scratch methods of runs that were killed during a proof.
func (p *pass) sweep(ctx context.Context, found *survey) error {
	for _, leftover := range found.scratch {
		name := leftover.name
		err := p.apply(ctx, change{"delete leftover auth method " + name, func(*api.WriteOptions) error { return p.deleteScratch(ctx, name) }})
		if err != nil {
			return err
		}
	}
	return nil
}
