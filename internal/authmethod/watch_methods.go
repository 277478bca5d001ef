package authmethod

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/legate-k8s/legate/internal/config"
)

// proofIntervals is how many Intervals a proof stands for while nothing changes.
const proofIntervals = 30

// proofRecord says what a method was last proved on, and when.
type proofRecord struct {
	inputs string
	at     time.Time
	failed bool
}

func (p *pass) proofInputs(s *subject) string {
	if s.stored == nil {
		return ""
	}
	values := p.Values
	return fmt.Sprint(s.stored.ModifyIndex, s.facts, []string{
		p.HostCA, values.ExternalServers.K8sAuthMethodHost, values.AuthMethod.JWKSURL, values.MethodName(),
	})
}

// stands reports whether the last proof of a method still holds.
func (w *Watcher) stands(record proofRecord, p *pass, s *subject) bool {
	return s.stored != nil && record.inputs == p.proofInputs(s) && time.Since(record.at) < proofIntervals*w.Interval
}

func (p *pass) reviewerDue(s *subject) bool {
	return s.kind == config.MethodKubernetes && p.due(readClaims(storedConfig(s.stored).ServiceAccountJWT), time.Now())
}

func (w *Watcher) syncMethods(ctx context.Context, p *pass) error {
	if !p.Values.Global.ACLs.ManageSystemACLs {
		w.metrics.proved.Reset()
		w.metrics.reviewerExpiry.Reset()
		return p.syncGossipKey(ctx)
	}
	found, err := p.surveyMethods(ctx)
	if err != nil {
		return err
	}
	err = w.syncPrimary(ctx, p, found)
	for _, m := range p.earlier(found) {
		w.syncEarlier(ctx, p, m)
	}
	return errors.Join(err, w.sweepStale(ctx, p, found))
}

func (w *Watcher) syncPrimary(ctx context.Context, p *pass, found *survey) error {
	m := p.primary(found)
	if err := p.checkMethod(found); err != nil {
		w.report(m, false)
		// Settings that ask for another type must not let this method run out of credentials.
		if slices.Contains(found.methods, m) {
			w.syncEarlier(ctx, p, m)
		}
		return err
	}
	s, err := p.examine(ctx, m)
	if err != nil {
		return err
	}
	defer w.reportExpiry(s)
	if w.stands(w.proofs[m.name], p, s) && !p.reviewerDue(s) {
		return p.syncGossipKey(ctx)
	}
	delete(w.proofs, m.name)
	wanted, _, err := p.readGoal(ctx, found)
	if err == nil {
		err = p.register(ctx, found, wanted, s)
	}
	if err == nil {
		w.proofs[m.name] = proofRecord{inputs: p.proofInputs(s), at: time.Now()}
		w.report(m, true)
		w.grants.wake()
		return nil
	}
	if noticeOf(err).reason != reasonSyncFailed {
		w.report(m, false)
	}
	// Bad settings must not let the method that works run out of credentials.
	if slices.Contains(found.methods, m) {
		if renewErr := w.keepAsItIs(ctx, p, s); renewErr != nil {
			p.Log.Debug("renewing the auth method as it is", "error", renewErr)
		}
	}
	return err
}

// keepAsItIs renews a method's credentials at the address that it has. A failed
// proof is not repeated at every pass, since it may take the whole ProofTimeout.
func (w *Watcher) keepAsItIs(ctx context.Context, p *pass, s *subject) error {
	if record := w.renewals[s.name]; w.stands(record, p, s) && (record.failed || !p.reviewerDue(s)) {
		return nil
	}
	err := p.renew(ctx, s)
	if err == nil || isUnproved(err) {
		w.renewals[s.name] = proofRecord{inputs: p.proofInputs(s), at: time.Now(), failed: err != nil}
	}
	return err
}

func (w *Watcher) syncEarlier(ctx context.Context, p *pass, m method) {
	s, err := p.examine(ctx, m)
	if err == nil {
		err = w.keepAsItIs(ctx, p, s)
	}
	if isUnproved(err) {
		p.noteEarlierFailed(m, err)
	} else if err != nil {
		p.Log.Warn("could not check an earlier auth method", "method", m.name, "error", err)
	}
}

// sweepStale deletes the scratch methods that an earlier pass saw too. A new one may be another copy's.
func (w *Watcher) sweepStale(ctx context.Context, p *pass, found *survey) error {
	seen := w.scratch
	w.scratch = found.scratch
	stale := slices.DeleteFunc(seen, func(m scratchMethod) bool { return !slices.Contains(found.scratch, m) })
	return p.sweep(ctx, &survey{scratch: stale})
}

func (w *Watcher) report(m method, proved bool) {
	if m != w.reported {
		w.metrics.proved.Reset()
		w.reported = m
	}
	gauge := w.metrics.proved.WithLabelValues(m.name, m.kind)
	if proved {
		gauge.Set(1)
	} else {
		gauge.Set(0)
	}
}

func (w *Watcher) reportExpiry(s *subject) {
	if expires := readClaims(storedConfig(s.stored).ServiceAccountJWT).expires; expires.IsZero() {
		w.metrics.reviewerExpiry.Reset()
	} else {
		w.metrics.reviewerExpiry.WithLabelValues().Set(float64(expires.Unix()))
	}
}
