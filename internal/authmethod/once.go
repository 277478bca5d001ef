package authmethod

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/legate-k8s/legate/internal/consul"
)

// Once finds, proves and registers. It tries again for as long as patience while Consul's failures can heal.
func Once(ctx context.Context, settings *Settings, options *Options, patience time.Duration) error {
	return retry(ctx, settings, options, patience, func() error {
		p, err := newPass(ctx, settings, options, &memory{})
		if err != nil {
			return err
		}
		if err := p.once(ctx); err != nil {
			return err
		}
		for _, n := range p.notices {
			options.Log.Warn(n.message)
		}
		return nil
	})
}

func (p *pass) once(ctx context.Context) error {
	if !p.Values.Global.ACLs.ManageSystemACLs {
		return p.syncGossipKey(ctx)
	}
	found, err := p.surveyMethods(ctx)
	if err != nil {
		return err
	}
	if err := p.checkMethod(found); err != nil {
		return err
	}
	wanted, _, err := p.readGoal(ctx, found)
	if err != nil {
		return err
	}
	if err := p.sweep(ctx, found); err != nil {
		return err
	}
	primary, err := p.examine(ctx, p.primary(found))
	if err != nil {
		return err
	}
	if err := p.register(ctx, found, wanted, primary); err != nil {
		return err
	}
	for _, m := range p.earlier(found) {
		s, err := p.examine(ctx, m)
		if err == nil {
			err = p.renew(ctx, s)
		}
		if err != nil {
			p.noteEarlierFailed(m, err)
		}
	}
	if found, err = p.surveyMethods(ctx); err != nil {
		return err
	}
	if p.DryRun && !slices.Contains(found.methods, primary.method) {
		if err := p.pretendRegistered(ctx, found, primary.method); err != nil {
			return err
		}
	}
	_, err = p.syncGrants(ctx, found)
	return err
}

// pretendRegistered lets a dry run plan the rules of a method that it has not made or adopted.
func (p *pass) pretendRegistered(ctx context.Context, found *survey, m method) error {
	rules, _, err := p.client.ACL().BindingRuleList(m.name, reading(ctx))
	if err != nil {
		return failed("listing the binding rules of "+m.name, err)
	}
	found.methods, found.rules = append(found.methods, m), append(found.rules, rules...)
	return nil
}

func retry(ctx context.Context, settings *Settings, options *Options, patience time.Duration, attempt func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := attempt()
		if err != nil && !canHeal(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(patience), backoff.WithNotify(func(err error, pause time.Duration) {
		settings.Consul.Rotate(1)
		options.Log.Warn("trying again", "in", pause.Round(time.Millisecond), "error", err)
	}))
	return err
}

func canHeal(err error) bool {
	var problem *consul.Problem
	return errors.As(err, &problem) && problem.Heals
}
