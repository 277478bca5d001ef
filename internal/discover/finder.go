package discover

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/legate-k8s/legate/internal/discover/query"
)

// sessionLife is how long a rotated credential may go unnoticed while the old one still works.
const sessionLife = 15 * time.Minute

// Finder stays signed in between lookups, since clouds throttle whoever asks
// for a token every few seconds. The zero value is ready, and safe for concurrent use.
type Finder struct {
	mu       sync.Mutex
	sessions map[sessionKey]session
}

type sessionKey struct{ shown, keyID, secret, token string }

type session struct {
	search  search
	expires time.Time
}

// search asks a provider once, with the credentials that it was made with.
type search func(context.Context) ([]query.Server, error)

func (f *Finder) search(ctx context.Context, q query.Query) ([]query.Server, error) {
	var connect func(context.Context, query.Query) (search, error)
	switch q.Provider {
	case query.AWS:
		connect = connectAWS
	case query.Azure:
		connect = connectAzure
	case query.GCE:
		connect = connectGCE
	case query.K8s:
		return lookUpPods(ctx, q)
	case query.SRV:
		return lookUpSRV(ctx, q)
	default:
		return lookUpByProgram(ctx, q)
	}

	key := sessionKey{q.String(), q.AccessKeyID, q.Secret, q.SessionToken}
	s, ok := f.take(key)
	if !ok {
		search, err := connect(ctx, q)
		if err != nil {
			return nil, err
		}
		s = session{search, time.Now().Add(sessionLife)}
	}
	servers, err := s.search(ctx)
	// After a failure, the credentials are read afresh.
	if err == nil {
		f.keep(key, s)
	}
	return servers, err
}

func (f *Finder) take(key sessionKey) (session, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.sessions, func(_ sessionKey, s session) bool { return time.Now().After(s.expires) })
	s, ok := f.sessions[key]
	delete(f.sessions, key)
	return s, ok
}

func (f *Finder) keep(key sessionKey, s session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sessions == nil {
		f.sessions = map[sessionKey]session{}
	}
	f.sessions[key] = s
}
