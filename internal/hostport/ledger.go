package hostport

import (
	"context"
	"maps"
	"math"
	"time"

	"github.com/legate-k8s/legate/internal/config"
)

// reservationLifetime outlasts any request to create a pod, and the watch's delay after it.
const reservationLifetime = time.Minute

// ledger holds the ports that were handed out lately. It is stored as JSON.
type ledger struct {
	// Last is the port handed out last. The search goes on from there, so that a
	// freed port rests while gossip forgets the agent that had it.
	Last     int32                 `json:"last"`
	Reserved map[int32]reservation `json:"reserved"`
}

type reservation struct {
	// Pods is how many pods the port has once the admitted ones are stored.
	// Being a total, it does not count a pod twice when that pod appears.
	Pods int `json:"pods"`
	// Until is in Unix seconds.
	Until int64 `json:"until"`
}

// update makes a ledger its own store, for an Allocator with no cluster.
func (l *ledger) update(_ context.Context, edit func(*ledger)) error {
	edit(l)
	return nil
}

// expire drops lapsed reservations, and those from a clock that was far ahead.
func (l *ledger) expire(now time.Time) {
	maps.DeleteFunc(l.Reserved, func(_ int32, r reservation) bool {
		return r.Until < now.Unix() || r.Until > now.Add(10*reservationLifetime).Unix()
	})
}

// reserve takes the least used port. held counts the stored pods on each.
func (l *ledger) reserve(ports config.PortRange, held map[int32]int, now time.Time) int32 {
	first, last := int32(ports.First), int32(ports.Last) //nolint:gosec // The range was validated.
	port, best, least := l.Last, first, math.MaxInt
	for range last - first + 1 {
		if port++; port < first || port > last {
			port = first
		}
		if pods := max(held[port], l.Reserved[port].Pods); pods < least {
			best, least = port, pods
		}
		if least == 0 {
			break
		}
	}
	if l.Reserved == nil {
		l.Reserved = map[int32]reservation{}
	}
	l.Last = best
	l.Reserved[best] = reservation{Pods: least + 1, Until: now.Add(reservationLifetime).Unix()}
	return best
}
