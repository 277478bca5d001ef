package serverlist

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics is shared by the Publisher and the Rejoiner. An entry is a Service's
// name and a string's place among those of its list.
type Metrics struct {
	lookups, errors      *prometheus.CounterVec
	servers, lastSuccess *prometheus.GaugeVec
	rejoined             prometheus.Counter
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	with := promauto.With(registry)
	return &Metrics{
		lookups: with.NewCounterVec(prometheus.CounterOpts{
			Name: "legate_discovery_lookups_total", Help: "Lookups of an auto-join or exec string, by outcome.",
		}, []string{"entry", "outcome"}),
		errors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "legate_discovery_errors_total", Help: "Rounds that failed for a reason other than a lookup.",
		}, []string{"loop"}),
		servers: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "legate_discovery_servers", Help: "Addresses in a string's last good answer.",
		}, []string{"entry"}),
		lastSuccess: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "legate_discovery_last_success_timestamp_seconds", Help: "When a string's answer was last published.",
		}, []string{"entry"}),
		rejoined: with.NewCounter(prometheus.CounterOpts{
			Name: "legate_discovery_rejoins_total", Help: "Joins of an agent that the servers did not know. One may bring back many.",
		}),
	}
}
