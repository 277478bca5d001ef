package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/test/harness"
)

// BenchmarkLoginAmongNamespaces alternates jwt logins between a method with one
// namespace and one with many, since Consul evaluates every rule at each login.
func BenchmarkLoginAmongNamespaces(b *testing.B) {
	one := newRegistrar(b, asJWT)
	one.optIn("team0", nil)
	one.run()
	// One connection, so that a TLS handshake does not hide the difference.
	consul := harness.Must(api.NewClient(&api.Config{Address: one.consul.Servers[0].URL(), TLSConfig: api.TLSConfig{CAFile: one.consul.CAFile}}))(b)
	timed := func(r *registrar) func() time.Duration {
		login := &api.ACLLoginParams{AuthMethod: r.cluster.JWTMethod(), BearerToken: r.bearer(r.cluster.JWTMethod(), "team0", "web")}
		return func() time.Duration {
			began := time.Now()
			answer(consul.ACL().Login(login, nil))(b)
			return time.Since(began)
		}
	}
	labelled := 1
	for _, count := range []int{20, 200} {
		many := newRegistrar(b, asJWT)
		for ; labelled < count; labelled++ {
			many.optIn(fmt.Sprint("team", labelled), nil)
		}
		many.run()
		amongOne, amongMany := timed(one), timed(many)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			var baseline, total time.Duration
			for b.Loop() {
				baseline += amongOne()
				total += amongMany()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(total.Seconds()*1000/float64(b.N), "ms/login")
			b.ReportMetric(float64(total)/float64(baseline), "x-one-namespace")
		})
	}
}
