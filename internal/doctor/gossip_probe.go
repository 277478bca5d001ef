package doctor

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/hashicorp/memberlist"
)

// gossipProbe is what one address made of a state exchange by TCP, and a ping by UDP.
type gossipProbe struct {
	// tcp is an error of the connection or the protocol, and key one of encryption.
	tcp, key, udp error
}

// pingInterval is how long to wait before taking a datagram for lost.
const pingInterval = 500 * time.Millisecond

// probeGossip speaks memberlist's protocol without becoming a member. The key is in base64, or empty.
func probeGossip(ctx context.Context, address, encodedKey string, timeout time.Duration) (result gossipProbe) {
	key, err := base64.StdEncoding.DecodeString(encodedKey)
	if err != nil {
		return gossipProbe{key: err}
	}
	stream, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return gossipProbe{tcp: err}
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	transport, err := newProbeTransport(stream)
	if err != nil {
		return gossipProbe{udp: err}
	}

	settings := memberlist.DefaultLANConfig()
	settings.Name, settings.SecretKey, settings.Transport, settings.LogOutput = "legate-doctor", key, transport, io.Discard
	settings.TCPTimeout, settings.ProbeTimeout, settings.ProbeInterval = timeout, pingInterval, 2*pingInterval
	settings.PushPullInterval, settings.GossipInterval = 0, 0
	settings.Alive = admitNobody{}
	list, err := memberlist.Create(settings)
	if err != nil {
		return gossipProbe{udp: errors.Join(err, transport.Shutdown())}
	}
	defer func() { _ = list.Shutdown() }()

	if _, err := list.Join([]string{stream.RemoteAddr().String()}); err != nil {
		// memberlist's errors have no types. Each of those about keys has this in it.
		if strings.Contains(err.Error(), "crypt") {
			return gossipProbe{key: err}
		}
		return gossipProbe{tcp: err}
	}
	for deadline := time.Now().Add(timeout); ; {
		_, result.udp = list.Ping("", stream.RemoteAddr())
		if !errors.As(result.udp, &memberlist.NoPingResponseError{}) || ctx.Err() != nil || time.Now().After(deadline) {
			return result
		}
	}
}

// admitNobody keeps the list empty, of this process too. A list that knew itself
// would announce itself, in the state exchange and on the back of every ping.
type admitNobody struct{}

func (admitNobody) NotifyAlive(*memberlist.Node) error { return errors.New("only probing") }

// probeTransport talks to one peer, and takes no connections.
type probeTransport struct {
	stream  net.Conn
	socket  *net.UDPConn
	packets chan *memberlist.Packet
}

func newProbeTransport(stream net.Conn) (*probeTransport, error) {
	local, err := netip.ParseAddrPort(stream.LocalAddr().String())
	if err != nil {
		return nil, err
	}
	// Not connected, since a server with several addresses may answer from another.
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(local.Addr(), 0)))
	if err != nil {
		return nil, err
	}
	t := &probeTransport{stream: stream, socket: socket, packets: make(chan *memberlist.Packet, 16)}
	go t.receive()
	return t, nil
}

func (t *probeTransport) receive() {
	for {
		buffer := make([]byte, 65536)
		n, from, err := t.socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		if n == 0 {
			continue
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: buffer[:n], From: from, Timestamp: time.Now()}:
		default:
		}
	}
}

// FinalAdvertiseAddr gives no port, so that the peer answers to a ping's source, which works through NAT.
func (t *probeTransport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return net.IPv4(127, 0, 0, 1), 0, nil
}

func (t *probeTransport) WriteTo(packet []byte, address string) (time.Time, error) {
	to, err := netip.ParseAddrPort(address)
	if err == nil {
		_, err = t.socket.WriteToUDPAddrPort(packet, to)
	}
	return time.Now(), err
}

func (t *probeTransport) DialTimeout(string, time.Duration) (net.Conn, error) { return t.stream, nil }
func (t *probeTransport) PacketCh() <-chan *memberlist.Packet                 { return t.packets }
func (t *probeTransport) StreamCh() <-chan net.Conn                           { return nil }
func (t *probeTransport) Shutdown() error                                     { return t.socket.Close() }
