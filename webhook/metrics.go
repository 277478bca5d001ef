package webhook

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	admissions *prometheus.CounterVec
	duration   prometheus.Histogram
}

func newMetrics(registerer prometheus.Registerer) metrics {
	factory := promauto.With(registerer)
	m := metrics{
		admissions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "legate_admissions_total",
			Help: "Admission requests, by what became of them and why.",
		}, []string{"outcome", "reason"}),
		duration: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "legate_admission_duration_seconds",
			Help:    "Time from a request's headers to its answer.",
			Buckets: prometheus.ExponentialBuckets(50e-6, 3, 11),
		}),
	}
	// A series that is born at 1 shows no increase, so an alert would miss the first error.
	for _, why := range []reason{noHostPort, internalError} {
		m.admissions.WithLabelValues(string(failed), string(why))
	}
	return m
}

func (m metrics) observe(result *verdict, took time.Duration) {
	m.admissions.WithLabelValues(string(result.outcome), string(result.reason)).Inc()
	m.duration.Observe(took.Seconds())
}
