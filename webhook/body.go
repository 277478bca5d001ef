package webhook

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

// Limits on a request.
const (
	// maxBody is above any review of an object within the API server's own 3 MiB.
	maxBody = 7 << 20
	// maxValues bounds the memory of the decoded pod, which can be far above its size as text.
	maxValues = 1_000_000
	// readTimeout is how long the body may take to arrive.
	readTimeout = 5 * time.Second

	// Bodies over smallBody take turns, maxLarge at a time, which caps memory.
	// They are rare, and never hold up the small ones.
	smallBody = 256 << 10
	maxLarge  = 2
)

// scratch is the memory of one request, kept for the next.
type scratch struct {
	body          bytes.Buffer
	patch, answer []byte
	large         bool
}

var scratches = sync.Pool{New: func() any { return &scratch{patch: make([]byte, 0, 16<<10)} }}

func (h *handler) acquire() *scratch { return scratches.Get().(*scratch) } //nolint:forcetypeassert // The pool holds nothing else.

func (h *handler) release(s *scratch) {
	if s.large {
		<-h.largeTurns
	} else if cap(s.answer) <= smallBody {
		s.body.Reset()
		scratches.Put(s)
	}
}

func (h *handler) readBody(w http.ResponseWriter, r *http.Request, s *scratch) *refusal {
	if r.ContentLength > maxBody {
		return overSize()
	}
	deadline := time.Now().Add(readTimeout)
	control := http.NewResponseController(w)
	// Only a writer that is not a connection lacks deadlines.
	_ = control.SetReadDeadline(deadline)
	_ = control.SetWriteDeadline(deadline.Add(2 * readTimeout))

	s.body.Grow(int(min(max(r.ContentLength, 0), smallBody)) + bytes.MinRead)
	_, err := s.body.ReadFrom(io.LimitReader(r.Body, smallBody))
	if err == nil && s.body.Len() == smallBody {
		select {
		case h.largeTurns <- struct{}{}:
			s.large = true
		case <-time.After(time.Until(deadline)):
			return refuse(tooSlow, "too many requests over %d KiB are under way: try again", smallBody>>10)
		}
		s.body.Grow(int(max(r.ContentLength-smallBody, 0)) + bytes.MinRead)
		_, err = s.body.ReadFrom(io.LimitReader(r.Body, maxBody-smallBody+1))
	}

	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(tooSlow, "the request took over %s to arrive", readTimeout)
	case err != nil:
		return refuse(badRequest, "reading the request: %v", err)
	case s.body.Len() > maxBody:
		return overSize()
	case s.large && bytes.Count(s.body.Bytes(), []byte{','}) > maxValues:
		return refuse(tooLarge, "the request has over %d values", maxValues)
	}
	// Left in place, the deadline would cancel the request's context.
	_ = control.SetReadDeadline(time.Time{})
	return nil
}

func overSize() *refusal {
	return refuse(tooLarge, "the request is over the limit of %d MiB", maxBody>>20)
}
