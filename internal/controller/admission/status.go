package admission

import (
	"io"
	"math"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/legate-k8s/legate/internal/certs"
	"github.com/legate-k8s/legate/internal/config"
)

func (p *process) statusHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := p.ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	// A compressor costs more memory than the whole answer.
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.metrics, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4}))
	return mux
}

func (p *process) registerMetrics(ports config.PortRange) {
	p.gauge("legate_webhook_certificate_expiry_timestamp_seconds", "When the certificate being served ends.", func() float64 {
		cert, err := p.certificate(nil)
		if err != nil {
			return math.NaN()
		}
		return float64(cert.Leaf.NotAfter.Unix())
	})
	p.gauge("legate_host_ports", "Ports in sidecar.hostPorts.", func() float64 { return float64(ports.Last - ports.First + 1) })
	p.gauge("legate_host_ports_in_use", "Ports in sidecar.hostPorts that at least one pod holds.", func() float64 { return float64(p.ports.InUse()) })
}

func (p *process) registerCAMetrics(source *certs.Source) {
	p.gauge("legate_webhook_ca_expiry_timestamp_seconds", "When the webhook's own CA ends.", func() float64 {
		if expiry := source.CAExpiry(); expiry.After(time.Unix(0, 0)) {
			return float64(expiry.Unix())
		}
		return math.NaN()
	})
	p.gauge("legate_webhook_ca_synced", "1 if the last check of the CA's Secret and caBundle succeeded, else 0.", func() float64 {
		if source.Err() != nil {
			return 0
		}
		return 1
	})
}

func (p *process) gauge(name, help string, value func() float64) {
	p.metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value))
}
