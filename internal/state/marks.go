package state

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

const (
	// reservedKeys is legate's own part of the KV store.
	reservedKeys = "legate/"
	// marksPrefix holds 256 pages of marks. No global.name has an underscore.
	// Pages let one transaction write a hundred keys and their marks together.
	// Any change to the format needs a new version here.
	marksPrefix = reservedKeys + "_state/v1/"
)

// A mark says whose an object is, and what legate last wrote to it. It is kept
// in the object's datacenter, under the name kind/id.
type mark struct {
	Owner string `json:"owner"`
	// Source is the document, as Kind/name.
	Source string `json:"source,omitempty"`
	// Digest is empty until the object has been made.
	Digest string `json:"digest,omitempty"`
	// Next is set around a write that cannot share a transaction with its mark.
	// An apply that is killed then leaves an object that matches one of the two.
	Next string `json:"next,omitempty"`
}

type page struct {
	key   string
	index uint64
	size  int
	marks map[string]mark
}

// ledger is one datacenter's marks, of every owner.
type ledger [256]page

func pageNumber(markName string) byte { return sha256.Sum256([]byte(markName))[0] }

func (l *ledger) pageOf(markName string) *page { return &l[pageNumber(markName)] }

func (s *session) readLedger(ctx context.Context, datacenter string) (*ledger, error) {
	const action = "reading the marks under " + marksPrefix
	// A list is empty to a token without the right, but a single key is refused.
	if _, _, err := s.Client.KV().Get(marksPrefix, reading(ctx, datacenter)); err != nil {
		return nil, failed(action, err)
	}
	pairs, meta, err := s.Client.KV().List(marksPrefix, reading(ctx, datacenter))
	if err != nil {
		return nil, failed(action, err)
	}
	if meta.ResultsFilteredByACLs {
		return nil, fmt.Errorf("%s: Consul hid some of them: give the token key_prefix %q", action, marksPrefix)
	}
	l := new(ledger)
	for i := range l {
		l[i].key = marksPrefix + hex.EncodeToString([]byte{byte(i)})
	}
	for _, pair := range pairs {
		number, err := hex.DecodeString(strings.TrimPrefix(pair.Key, marksPrefix))
		if err != nil || len(number) != 1 || l[number[0]].key != pair.Key {
			continue
		}
		p := &l[number[0]]
		p.index, p.size = pair.ModifyIndex, len(pair.Value)
		if err := json.Unmarshal(pair.Value, &p.marks); err != nil {
			return nil, fmt.Errorf("the marks in the key %s are damaged (%w): restore it, or delete it and adopt its objects again", pair.Key, err)
		}
	}
	return l, nil
}

// markEdit sets a mark, or with the zero mark removes it.
type markEdit struct {
	name string
	mark mark
}

// revise returns the touched pages as they would be after the edits, and the
// operations that write them if nobody else has.
func (l *ledger) revise(edits []markEdit) (map[*page]*page, api.TxnOps, error) {
	revised := map[*page]*page{}
	for _, edit := range edits {
		old := l.pageOf(edit.name)
		next := revised[old]
		if next == nil {
			next = &page{key: old.key, marks: make(map[string]mark, len(old.marks))}
			maps.Copy(next.marks, old.marks)
			revised[old] = next
		}
		if edit.mark == (mark{}) {
			delete(next.marks, edit.name)
		} else {
			next.marks[edit.name] = edit.mark
		}
	}
	var ops api.TxnOps
	for old, next := range revised {
		op := &api.KVTxnOp{Verb: api.KVDeleteCAS, Key: old.key, Index: old.index}
		if len(next.marks) > 0 {
			value, err := json.Marshal(next.marks)
			if err != nil {
				return nil, nil, err
			}
			op.Verb, op.Value, next.size = api.KVCAS, value, len(value)
		}
		ops = append(ops, &api.TxnOp{KV: op})
	}
	return revised, ops, nil
}

// refusal is a transaction that Consul rolled back, with the reason for each failed operation.
type refusal map[int]error

func (r refusal) Unwrap() []error {
	var errs []error
	for _, err := range r {
		errs = append(errs, err)
	}
	return errs
}

func (r refusal) Error() string { return summarize(r.Unwrap()).Error() }

// commit runs operations and edits marks in one transaction. Calls that touch
// different pages may run together.
func (s *session) commit(ctx context.Context, datacenter string, ops api.TxnOps, edits ...markEdit) error {
	l := s.ledgers[datacenter]
	if len(ops) == 0 && !slices.ContainsFunc(edits, func(e markEdit) bool { return l.pageOf(e.name).marks[e.name] != e.mark }) {
		return nil
	}
	revised, pageOps, err := l.revise(edits)
	if err != nil {
		return err
	}
	ok, reply, _, err := s.Client.Txn().Txn(append(ops[:len(ops):len(ops)], pageOps...), reading(ctx, datacenter))
	if err != nil {
		return failed("writing", err)
	}
	if !ok {
		refused := refusal{}
		for _, fault := range reply.Errors {
			refused[fault.OpIndex] = failed("writing", api.StatusError{Code: 409, Body: fault.What})
			if strings.HasSuffix(fault.What, "index is stale") {
				refused[fault.OpIndex] = ErrStale
			}
		}
		return refused
	}
	indexes := map[string]uint64{}
	for _, result := range reply.Results {
		if result.KV != nil && strings.HasPrefix(result.KV.Key, marksPrefix) {
			indexes[result.KV.Key] = result.KV.ModifyIndex
		}
	}
	for old, next := range revised {
		next.index = indexes[next.key]
		*old = *next
	}
	return nil
}
