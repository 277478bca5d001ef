package admission_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/controller/admission"
	"github.com/legate-k8s/legate/test/harness"
)

const reviewOfAPod = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE","namespace":"shop",
"kind":{"group":"","version":"v1","kind":"Pod"},"resource":{"group":"","version":"v1","resource":"pods"},
"object":{"metadata":{"name":"app"},"spec":{"containers":[{"name":"app","image":"app"}]}}}}`

// standalone is a webhook with --cert-dir and no cluster.
type standalone struct {
	t      *testing.T
	values *config.Values
	opts   admission.Options
	client *http.Client
	log    *os.File
}

func newStandalone(t *testing.T) *standalone {
	dir := t.TempDir()
	s := &standalone{t: t, values: config.Default(), log: harness.Must(os.Create(filepath.Join(t.TempDir(), "log")))(t)}
	t.Cleanup(func() { _ = s.log.Close() })
	s.opts = admission.Options{Listen: harness.Addr(harness.Must(harness.FreePort())(t)), CertDir: dir}
	s.values.ExternalServers.Hosts = []string{"consul.example.com"}
	s.values.Client.ExposeGossipPorts = true
	s.values.Global.TLS.CACert.File = filepath.Join(dir, "consul-ca.pem")
	s.replaceConsulCA()
	s.replaceCertificate()
	return s
}

// replaceConsulCA returns a line that only the new CA has.
func (s *standalone) replaceConsulCA() string {
	pem := harness.Must(harness.NewCA("consul"))(s.t).PEM
	require.NoError(s.t, renameio.WriteFile(s.values.Global.TLS.CACert.File, pem, 0o600))
	lines := strings.Split(string(pem), "\n")
	return lines[len(lines)-4]
}

// replaceCertificate also has the client trust the new one alone.
func (s *standalone) replaceCertificate() {
	ca := harness.Must(harness.NewCA("webhook"))(s.t)
	_, _, err := harness.Must(ca.Issue(harness.Loopback))(s.t).Write(s.opts.CertDir)
	require.NoError(s.t, err)
	s.client = &http.Client{Transport: &http.Transport{TLSClientConfig: ca.TLSConfig(), DisableKeepAlives: true}}
}

func (s *standalone) run(ctx context.Context) error {
	return admission.Run(ctx, s.values, s.opts, slog.New(slog.NewTextHandler(s.log, nil)))
}

// start returns what a signal to stop would do.
func (s *standalone) start() context.CancelFunc {
	ctx, stop := context.WithCancel(s.t.Context())
	done := make(chan error, 1)
	go func() { done <- s.run(ctx) }()
	s.t.Cleanup(func() { require.NoError(s.t, <-done) })
	s.await("readiness", func() bool { return s.ready() == nil })
	return stop
}

func (s *standalone) ready() error {
	_, err := harness.Get(s.t.Context(), s.client, "https://"+s.opts.Listen+"/readyz")
	return err
}

func (s *standalone) await(what string, happened func() bool) {
	require.NoError(s.t, harness.Await(s.t.Context(), what, func(context.Context) error {
		if !happened() {
			return errors.New("not yet")
		}
		return nil
	}))
}

func (s *standalone) patch(route string) string {
	request := harness.Must(http.NewRequestWithContext(s.t.Context(), http.MethodPost, "https://"+s.opts.Listen+route, strings.NewReader(reviewOfAPod)))(s.t)
	response, err := s.client.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	var review admissionv1.AdmissionReview
	require.NoError(s.t, json.NewDecoder(response.Body).Decode(&review))
	require.True(s.t, review.Response.Allowed, review.Response.Result)
	return string(review.Response.Patch)
}

func TestWithNoClusterItServesBothRoutesAndItsMetrics(t *testing.T) {
	s := newStandalone(t)
	s.start()
	require.Contains(t, s.patch(contract.MutatePath), contract.InitContainer)
	require.Contains(t, s.patch(contract.MutateSidecarPath), `"hostPort":22000`)
	require.Contains(t, s.patch(contract.MutateSidecarPath), `"hostPort":22001`)
	metrics := string(harness.Must(harness.Get(t.Context(), s.client, "https://"+s.opts.Listen+"/metrics"))(t))
	require.Contains(t, metrics, `legate_admissions_total{outcome="injected",reason="sidecar"} 2`)
	require.Regexp(t, `legate_webhook_certificate_expiry_timestamp_seconds \d`, metrics)
}

func TestARenewedCertificateIsServedWithoutARestart(t *testing.T) {
	t.Parallel()
	s := newStandalone(t)
	s.start()
	s.replaceCertificate()
	s.await("the new certificate", func() bool { return s.ready() == nil })
}

func TestPodsGetConsulsNewCAButNeverABrokenOne(t *testing.T) {
	t.Parallel()
	s := newStandalone(t)
	first := s.replaceConsulCA()
	s.start()

	require.NoError(t, renameio.WriteFile(s.values.Global.TLS.CACert.File, []byte("-----BEGIN CERTIFICATE-----\ncut short"), 0o600))
	s.await("the complaint", func() bool {
		return strings.Contains(string(harness.Must(os.ReadFile(s.log.Name()))(t)), "is unusable")
	})
	require.Contains(t, s.patch(contract.MutatePath), first)

	second := s.replaceConsulCA()
	s.await("the new CA", func() bool { return strings.Contains(s.patch(contract.MutatePath), second) })
}

func TestItStopsBeingReadyBeforeItStopsServing(t *testing.T) {
	t.Parallel()
	s := newStandalone(t)
	s.opts.ShutdownDelay = 8 * time.Second
	s.start()()
	s.await("the signal", func() bool { return s.ready() != nil })
	require.ErrorContains(t, s.ready(), "shutting down")
	require.NotEmpty(t, s.patch(contract.MutatePath))
}

func TestABodyThatNeverArrivesLosesItsConnection(t *testing.T) {
	t.Parallel()
	s := newStandalone(t)
	s.start()
	transport, isTransport := s.client.Transport.(*http.Transport)
	require.True(t, isTransport)
	dialer := tls.Dialer{Config: transport.TLSClientConfig}
	var stalled []net.Conn
	for _, route := range []string{contract.MutatePath, "/elsewhere"} {
		conn := harness.Must(dialer.DialContext(t.Context(), "tcp", s.opts.Listen))(t)
		t.Cleanup(func() { _ = conn.Close() })
		harness.Must(io.WriteString(conn, "POST "+route+" HTTP/1.1\r\nHost: webhook\r\nContent-Length: 100\r\n\r\n{"))(t)
		stalled = append(stalled, conn)
	}
	for _, conn := range stalled {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
		_, err := io.ReadAll(conn)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	}
}

func TestABadFlagIsNamed(t *testing.T) {
	taken := harness.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", harness.Addr(0)))(t)
	defer taken.Close()
	for want, spoil := range map[string]func(*admission.Options){
		`--listen "9443"`:            func(o *admission.Options) { o.Listen = "9443" },
		"serving on --listen":        func(o *admission.Options) { o.Listen = taken.Addr().String() },
		"serving on --status-listen": func(o *admission.Options) { o.StatusListen = taken.Addr().String() },
		"in --cert-dir":              func(o *admission.Options) { o.CertDir = t.TempDir() },
		"give --cert-dir, or --name": func(o *admission.Options) { o.CertDir = "" },
		"--name needs a cluster": func(o *admission.Options) {
			o.Name, o.Kubeconfig = "webhook", filepath.Join(t.TempDir(), "absent")
		},
	} {
		s := newStandalone(t)
		spoil(&s.opts)
		require.ErrorContains(t, s.run(t.Context()), want)
	}
}
