package state

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hashicorp/consul/api"
)

const (
	maxTxnOps = 128
	// maxTxnBytes stays under Consul's 512 KiB once values are in base64.
	maxTxnBytes = 360 << 10
	// opBytes covers an operation's JSON, and markBytes a mark's, without their names.
	opBytes   = 100
	markBytes = 160
)

// writeBatches writes keys and marks, as many to a transaction as fit. Each
// worker has pages of its own, so they never contend.
func (s *session) writeBatches(ctx context.Context, changes []*Change) {
	type place struct {
		datacenter string
		worker     int
	}
	pages := make(map[*Change]byte, len(changes))
	queues := map[place][]*Change{}
	// A few changes go in one transaction, all or nothing.
	workers := min(parallelism, 1+len(changes)/(maxTxnOps/2))
	for _, c := range changes {
		pages[c] = pageNumber(c.ref.markName())
		at := place{c.ref.datacenter, int(pages[c]) % workers}
		queues[at] = append(queues[at], c)
	}
	var running sync.WaitGroup
	for at, queue := range queues {
		running.Go(func() {
			slices.SortStableFunc(queue, func(a, b *Change) int { return cmp.Compare(pages[a], pages[b]) })
			for len(queue) > 0 && s.running() {
				n := fit(queue, s.ledgers[at.datacenter], pages)
				s.writeBatch(ctx, queue[:n])
				queue = queue[n:]
			}
		})
	}
	running.Wait()
}

// fit counts the changes, at least one, that one transaction can hold with their pages.
func fit(queue []*Change, l *ledger, pages map[*Change]byte) int {
	ops, bytes := 0, 0
	for i, c := range queue {
		if i == 0 || pages[c] != pages[queue[i-1]] {
			ops, bytes = ops+1, bytes+opBytes+l[pages[c]].size
		}
		if !c.markOnly() {
			ops++
		}
		if bytes += batchBytes(c); i > 0 && (ops > maxTxnOps || bytes > maxTxnBytes) {
			return i
		}
	}
	return len(queue)
}

func batchBytes(c *Change) int {
	// JSON may spell a byte of the name in six, and the name is there twice.
	bytes := markBytes + opBytes + 12*len(c.ref.id) + len(c.Source)
	if want := as[*key](c.want); want != nil && !c.markOnly() {
		bytes += len(want.Value)
	}
	return bytes
}

// writeBatch goes on without the keys that Consul refuses, if the options say Partial.
func (s *session) writeBatch(ctx context.Context, batch []*Change) {
	var ops api.TxnOps
	var authors []*Change
	edits := make([]markEdit, len(batch))
	for i, c := range batch {
		if edits[i] = c.edit(); !c.markOnly() {
			ops, authors = append(ops, keyOp(c)), append(authors, c)
		}
	}
	err := s.commit(ctx, batch[0].ref.datacenter, ops, edits...)

	var refused refusal
	errors.As(err, &refused)
	for i, c := range authors {
		if refused[i] != nil {
			s.finish(c, refused[i])
		}
	}
	rest := slices.DeleteFunc(slices.Clone(batch), func(c *Change) bool { return c.Err != nil })
	if len(rest) < len(batch) {
		if len(rest) > 0 && s.running() {
			s.writeBatch(ctx, rest)
		}
		return
	}
	for _, c := range batch {
		if s.finish(c, err); err != nil && !s.Partial {
			return
		}
	}
}
