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
func (w *Watcher) stands(p *pass, s *subject) bool {
	record := w.proofs[s.name]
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
		return err
	}
	s, err := p.examine(ctx, m)
	if err != nil {
		return err
	}
	defer w.reportExpiry(s)
	if w.stands(p, s) && !p.reviewerDue(s) {
		return p.syncGossipKey(ctx)
	}
	delete(w.proofs, m.name)
	wanted, _, err := p.readGoal(ctx, found)
	if err == nil {
		err = p.register(ctx, found, wanted, s)
	}
	if err == nil {
		w.proofs[m.name] = proofRecord{p.proofInputs(s), time.Now()}
		w.report(m, true)
		w.grants.wake()
		return nil
	}
	if noticeOf(err).reason != reasonSyncFailed {
		w.report(m, false)
	}
	// Bad settings must not let the method that works run out of credentials.
	if slices.Contains(found.methods, m) && p.reviewerDue(s) {
		if renewErr := p.renew(ctx, s); renewErr != nil {
			p.Log.Debug("renewing the auth method as it is", "error", renewErr)
		}
	}
	return err
}

// failedEarlier stands in a record for inputs that failed, which are not tried again at every pass.
const failedEarlier = "!"

func (w *Watcher) syncEarlier(ctx context.Context, p *pass, m method) {
	if record := w.proofs[m.name]; record.inputs == failedEarlier && time.Since(record.at) < proofIntervals*w.Interval {
		return
	}
	s, err := p.examine(ctx, m)
	if err == nil {
		if w.stands(p, s) && !p.reviewerDue(s) {
			return
		}
		err = p.renew(ctx, s)
	}
	if err == nil {
		w.proofs[m.name] = proofRecord{p.proofInputs(s), time.Now()}
	} else if proof := new(proofError); errors.As(err, &proof) {
		w.proofs[m.name] = proofRecord{failedEarlier, time.Now()}
		p.noteEarlierFailed(m, err)
	} else {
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
