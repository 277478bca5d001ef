package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	events "k8s.io/client-go/tools/record"
)

const (
	// resync is the pause between passes when nothing changes.
	resync      = time.Minute
	passTimeout = 15 * time.Second
	maxRetry    = 5 * time.Second
)

// Options says where a Source keeps its CA and whom that CA is for.
type Options struct {
	Core      coreclient.CoreV1Interface
	Admission admissionclient.AdmissionregistrationV1Interface
	Events    events.EventRecorder
	Log       *slog.Logger

	// Namespace and Secret name the Secret that holds the CA.
	Namespace, Secret string
	// Configuration names the MutatingWebhookConfiguration. Leaves are issued
	// for the hosts that it calls.
	Configuration string
	// Overlap is how long a replaced CA stays trusted.
	Overlap time.Duration
}

// Source is one replica's serving certificate.
type Source struct {
	opts     Options
	replica  replica
	caExpiry atomic.Int64
	failure  atomic.Pointer[error]
}

// NewSource returns a Source, which has no certificate until it runs.
func NewSource(opts Options) *Source {
	return &Source{opts: opts, replica: replica{overlap: opts.Overlap}}
}

// GetCertificate is for tls.Config. It fails, saying why, until there is a
// certificate that the API server trusts.
func (s *Source) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if leaf := s.replica.leaf.Load(); leaf != nil {
		return leaf, nil
	}
	if err := s.Err(); err != nil {
		return nil, err
	}
	return nil, errors.New("waiting for the API server to trust the webhook's CA")
}

// Err returns why the last pass failed, or nil.
func (s *Source) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// CAExpiry is when the newest CA ends, or the Unix epoch if there is none yet.
func (s *Source) CAExpiry() time.Time { return time.Unix(s.caExpiry.Load(), 0) }

// Run keeps the Secret, caBundle and the leaf true until ctx ends.
func (s *Source) Run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() {
		watch(ctx, s.opts.Core.RESTClient(), "secrets", s.opts.Namespace, s.opts.Secret, &corev1.Secret{}, changed)
	})
	watches.Go(func() {
		watch(ctx, s.opts.Admission.RESTClient(), "mutatingwebhookconfigurations", "", s.opts.Configuration,
			&admissionv1.MutatingWebhookConfiguration{}, changed)
	})

	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 100*time.Millisecond, maxRetry
	for {
		pause := resync
		if err := s.pass(ctx); err != nil {
			pause = retry.NextBackOff()
		} else {
			retry.Reset()
			if s.replica.rotating() {
				pause = s.replica.settle() / 2
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(pause):
		}
	}
}

// pass reconciles once, and reports a failure when it differs from the last.
func (s *Source) pass(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	err := errors.Join(s.reconcile(bounded), s.replica.renew(time.Now()))
	switch last := s.Err(); {
	case err == nil:
		s.failure.Store(nil)
	case ctx.Err() != nil, apierrors.IsConflict(err):
		// Stopping, or another writer came first and the next pass follows it.
	case last == nil || last.Error() != err.Error():
		s.failure.Store(&err)
		if errors.Is(err, errNoConfiguration) {
			s.opts.Log.Info(err.Error())
		} else {
			s.report(change{corev1.EventTypeWarning, "CertificateSyncFailed", fmt.Sprintf("Cannot keep the webhook's certificate: %v", err)})
		}
	}
	return err
}

func (s *Source) report(c change) {
	level := slog.LevelInfo
	if c.kind == corev1.EventTypeWarning {
		level = slog.LevelWarn
	}
	s.opts.Log.Log(context.Background(), level, c.message, "reason", c.reason)
	secret := &corev1.ObjectReference{APIVersion: "v1", Kind: "Secret", Namespace: s.opts.Namespace, Name: s.opts.Secret}
	s.opts.Events.Event(secret, c.kind, c.reason, c.message)
}

// watch signals on changed whenever one object is made, edited or deleted.
func watch(ctx context.Context, client cache.Getter, resource, namespace, name string, kind runtime.Object, changed chan<- struct{}) {
	signal := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, namespace, fields.OneTermEqualSelector("metadata.name", name)),
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    signal,
			UpdateFunc: func(_, updated any) { signal(updated) },
			DeleteFunc: signal,
		},
	})
	informer.RunWithContext(ctx)
}
