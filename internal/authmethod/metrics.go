package authmethod

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	proved         *prometheus.GaugeVec
	reviewerExpiry *prometheus.GaugeVec
	namespaces     prometheus.Gauge
	lastSuccess    *prometheus.GaugeVec
	errors         *prometheus.CounterVec
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	return &metrics{
		proved: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "legate_auth_method_proved",
			Help: "Whether the configured auth method's Host or keys passed their last test login.",
		}, []string{"method", "type"}),
		// A vector without labels, so that it is absent while there is no reviewer.
		reviewerExpiry: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "legate_reviewer_token_expiry_timestamp_seconds",
			Help: "When the reviewer's token in the configured auth method expires.",
		}, nil),
		namespaces: factory.NewGauge(prometheus.GaugeOpts{
			Name: "legate_namespaces_granted",
			Help: "Opted-in namespaces whose binding rules are in place.",
		}),
		lastSuccess: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "legate_sync_last_success_timestamp_seconds",
			Help: "When the auth method, or the grants, were last found or brought into line.",
		}, []string{"loop"}),
		errors: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "legate_sync_errors_total",
			Help: "Passes that failed.",
		}, []string{"loop"}),
	}
}
