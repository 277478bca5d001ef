package expose

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// state is how a server stands. It labels the metric.
type state string

const (
	advertising state = "advertising"
	waiting     state = "waiting"
	blocked     state = "blocked"
	stale       state = "stale"
	notInjected state = "not-injected"
)

// eventReasons are stable, for people's filters and alerts.
var eventReasons = map[state]string{
	advertising: "Advertising",
	waiting:     "AwaitingAddress",
	blocked:     "CannotExpose",
	stale:       "AddressChanged",
	notInjected: "NotInjected",
}

// report is one server's state. Without a message it is not worth an event.
type report struct {
	state   state
	message string
}

func reportOf(err error) report {
	if errors.As(err, new(*waitingError)) {
		return report{waiting, err.Error()}
	}
	return report{blocked, err.Error()}
}

// NewGauge returns the metric for Reconciler.Servers.
func NewGauge() *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "legate_exposed_servers",
		Help: "Servers of expose.statefulSet, by whether they advertise their outside address.",
	}, []string{"state"})
}

// maxEventNote is the most that the API server takes.
const maxEventNote = 1024

// announcement is a report about one object. Each is made once, for as long as it holds.
type announcement struct {
	report
	about string
}

func (r *Reconciler) publish(ctx context.Context, set *appsv1.StatefulSet, servers []*server) {
	counts, announced := map[state]int{}, map[announcement]bool{}
	for _, s := range servers {
		counts[s.report.state]++
		var object client.Object = set
		if s.pod != nil {
			object = s.pod
		}
		key := announcement{s.report, string(object.GetUID())}
		if announced[key] = true; r.announced[key] || key.message == "" {
			continue
		}
		kind, level := corev1.EventTypeWarning, slog.LevelWarn
		if key.state == advertising || key.state == waiting {
			kind, level = corev1.EventTypeNormal, slog.LevelInfo
		}
		r.Log.Log(ctx, level, key.message, "server", r.podName(s.ordinal), "state", key.state)
		note := strings.ToValidUTF8(key.message[:min(len(key.message), maxEventNote)], "")
		// The recorder drops a new note for the same objects, so the Service's version tells them apart.
		var related runtime.Object
		if s.service != nil {
			related = s.service
		}
		r.Events.Eventf(object, related, kind, eventReasons[key.state], "Expose", "%s", note)
	}
	r.announced = announced
	for state := range eventReasons {
		r.Servers.WithLabelValues(string(state)).Set(float64(counts[state]))
	}
}
