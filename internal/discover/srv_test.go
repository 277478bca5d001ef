package discover

import (
	"net"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var zone = []string{
	"_consul._tcp.example.test. SRV 0 0 9301 a.example.test.",
	"_consul._tcp.example.test. SRV 1 0 8301 b.example.test.",
	"_consul._tcp.example.test. SRV 0 0 8301 gone.example.test.",
	"_consul._udp.example.test. SRV 0 0 0 .",
	"_half._tcp.example.test. SRV 0 0 8301 a.example.test.",
	"_half._tcp.example.test. SRV 0 0 8301 broken.example.test.",
	"a.example.test. A 192.0.2.1",
	"b.example.test. A 192.0.2.2",
	"b.example.test. AAAA 2001:db8::2",
}

func answer(w dns.ResponseWriter, request *dns.Msg) {
	question, reply := request.Question[0], new(dns.Msg).SetRcode(request, dns.RcodeNameError)
	reply.Authoritative = true
	for _, line := range zone {
		if record, _ := dns.NewRR(line); record.Header().Name == question.Name {
			if reply.Rcode = dns.RcodeSuccess; record.Header().Rrtype == question.Qtype {
				reply.Answer = append(reply.Answer, record)
			}
		}
	}
	if strings.Contains(question.Name, "broken") {
		reply.Rcode = dns.RcodeServerFailure
	}
	_ = w.WriteMsg(reply)
}

func TestSRVRecordsGiveAddressesAndPorts(t *testing.T) {
	socket, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { socket.Close() })
	go func() { _ = dns.ActivateAndServe(nil, socket, dns.HandlerFunc(answer)) }()

	srv := "provider=srv domain=example.test endpoint=" + socket.LocalAddr().String()
	assert.Equal(t, "192.0.2.1:9301 192.0.2.2:8301 [2001:db8::2]:8301", found(t, srv+" service=consul"))
	requireNoMatch(t, srv+" service=vault")
	requireNoMatch(t, srv+" service=consul proto=udp")
	assert.Contains(t, failure(t, srv+" service=broken"), "resolving _broken._tcp.example.test.")
	assert.Contains(t, failure(t, srv+" service=half"), "resolving broken.example.test.")
}
