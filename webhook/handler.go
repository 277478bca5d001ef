package webhook

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/legate-k8s/legate/internal/contract"
)

// PortAllocator hands out the sidecars' host ports.
type PortAllocator interface {
	// Next returns a port. For a dry run, it does not count that port as used.
	Next(ctx context.Context, dryRun bool) (int32, error)
}

// HandlerOptions is what NewHandler needs.
type HandlerOptions struct {
	// Injector is called for each request, so that it can be replaced while serving.
	Injector func() *Injector
	Ports    PortAllocator
	Log      *slog.Logger
	Metrics  prometheus.Registerer
}

type handler struct {
	HandlerOptions
	metrics    metrics
	largeTurns chan struct{}
}

// NewHandler serves both admission routes. It is a plain handler, because
// controller-runtime's admission.Webhook alone costs more than the whole job.
func NewHandler(options HandlerOptions) http.Handler {
	options.Log = cmp.Or(options.Log, slog.Default())
	return &handler{HandlerOptions: options, metrics: newMetrics(options.Metrics), largeTurns: make(chan struct{}, maxLarge)}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	s := h.acquire()
	defer h.release(s)

	var rev review
	result := h.admit(w, r, s, &rev)
	s.answer = appendAnswer(s.answer[:0], rev.Request.UID, &result)

	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(s.answer)))
	// With a UID the API server shows the refusal. Without one it discards the review.
	if result.refusal != nil && rev.Request.UID == "" {
		w.WriteHeader(result.refusal.code())
	}
	_, _ = w.Write(s.answer)

	h.metrics.observe(&result, time.Since(start))
	h.log(r.Context(), &rev, &result)
}

func (h *handler) admit(w http.ResponseWriter, r *http.Request, s *scratch, rev *review) (result verdict) {
	defer func() {
		if cause := recover(); cause != nil {
			h.Log.Error("admission panicked", "cause", cause, "stack", string(debug.Stack()))
			result = refuse(internalError, "legate failed on this pod: see the webhook's log").verdict()
		}
	}()
	if r.Method != http.MethodPost {
		return refuse(badRequest, "the method is %s: send an AdmissionReview by POST", clip(r.Method)).verdict()
	}
	if refusal := h.readBody(w, r, s); refusal != nil {
		return refusal.verdict()
	}
	if err := decode(s.body.Bytes(), rev); err != nil {
		return refuse(badRequest, "cannot read the request: %v", err).verdict()
	}
	switch refusal := rev.check(); {
	case refusal != nil:
		return refusal.verdict()
	case !rev.createsPod():
		return skip(notPodCreation)
	case rev.Request.Namespace == "kube-system":
		return skip(systemNamespace)
	}
	return h.Injector().mutate(rev.Request.Object, placement{
		namespace: rev.Request.Namespace,
		sidecars:  r.URL.Path == contract.MutateSidecarPath,
		hostPort: func() (int32, error) {
			if h.Ports == nil {
				return 0, errors.New("the webhook has no allocator")
			}
			return h.Ports.Next(r.Context(), rev.Request.DryRun)
		},
	}, s.patch[:0])
}

func (h *handler) log(ctx context.Context, rev *review, result *verdict) {
	level := slog.LevelInfo
	attributes := append(make([]slog.Attr, 0, 5),
		slog.String("outcome", string(result.outcome)),
		slog.String("reason", string(result.reason)),
		slog.String("namespace", clip(rev.Request.Namespace)))
	if p := rev.Request.Object; p != nil && p.Metadata != nil {
		if p.Metadata.Name != "" {
			attributes = append(attributes, slog.String("name", clip(p.Metadata.Name)))
		} else {
			attributes = append(attributes, slog.String("generateName", clip(p.Metadata.GenerateName)))
		}
	}
	if result.refusal != nil {
		level = slog.LevelWarn
		attributes = append(attributes, slog.String("error", result.refusal.message))
	}
	h.Log.LogAttrs(ctx, level, "admission", attributes...)
}
