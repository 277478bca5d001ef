package state

import (
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
)

const (
	maxKeyBytes   = 1024
	maxValueBytes = 512 << 10
)

type key struct {
	*api.KVPair
	datacenter string
	sensitive  bool
}

func (k *key) ref() ref { return ref{kindKey, k.Key, k.datacenter} }

func (k *key) fields() fields {
	f := make(fields, 0, 2)
	if k.sensitive {
		f.secret("value", string(k.Value))
	} else {
		f.text("value", string(k.Value))
	}
	if k.Flags != 0 {
		f.text("flags", strconv.FormatUint(k.Flags, 10))
	}
	return f
}

func (d *Document) compileKey(spec *v1alpha1.KeyValueSpec) *key {
	steps := strings.Split(strings.TrimSuffix(spec.Key, "/"), "/")
	switch {
	case spec.Key == "":
		d.fault("spec.key", "is missing")
	case len(spec.Key) > maxKeyBytes:
		d.fault("spec.key", "has %d bytes: keep to %d", len(spec.Key), maxKeyBytes)
	// Consul's HTTP API would redirect such a key to another.
	case slices.ContainsFunc(steps, func(step string) bool { return step == "" || step == "." || step == ".." }):
		d.fault("spec.key", "is %q: write it without a leading slash, a double slash, . or ..", spec.Key)
	case !utf8.ValidString(spec.Key) || strings.ContainsFunc(spec.Key, unicode.IsControl) || strings.TrimSpace(spec.Key) != spec.Key:
		d.fault("spec.key", "is %q: remove control characters, and spaces at its ends", spec.Key)
	case strings.HasPrefix(spec.Key, reservedKeys):
		d.fault("spec.key", "is under %s, which is legate's own: choose another path", reservedKeys)
	}
	value := []byte(spec.Value)
	if spec.ValueBase64 != "" {
		var err error
		if value, err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(spec.ValueBase64), "")); err != nil {
			d.fault("spec.valueBase64", "is not base64: %v", err)
		}
		if spec.Value != "" {
			d.fault("spec.valueBase64", "is set as well as spec.value: keep one")
		}
	}
	if len(value) > maxValueBytes {
		d.fault("spec.value", "has %d bytes: Consul allows %d", len(value), maxValueBytes)
	}
	if spec.Datacenter != "" {
		d.checkName("spec.datacenter", spec.Datacenter, plainName)
	}
	return &key{&api.KVPair{Key: spec.Key, Value: value, Flags: spec.Flags}, strings.ToLower(spec.Datacenter), spec.Sensitive}
}

// readKeys lists where many keys share a top directory, and asks for the others
// by name. It never lists the root, which may hold far more than is declared.
func (s *session) readKeys(ctx context.Context, changes []*Change) error {
	groups := map[ref][]*Change{}
	for _, c := range changes {
		c.ID = c.ref.id
		top := ref{datacenter: c.ref.datacenter}
		if directory, _, nested := strings.Cut(c.ref.id, "/"); nested {
			top.id = directory
		}
		groups[top] = append(groups[top], c)
	}
	byName := map[string][]*Change{}
	for top, group := range groups {
		if prefix := commonPrefix(group); len(group) > maxTxnOps && prefix != "" {
			var err error
			if group, err = s.listKeys(ctx, prefix, group); err != nil {
				return err
			}
		}
		byName[top.datacenter] = append(byName[top.datacenter], group...)
	}
	var batches [][]*Change
	for group := range maps.Values(byName) {
		batches = slices.AppendSeq(batches, slices.Chunk(group, maxTxnOps))
	}
	return inParallel(ctx, batches, s.getKeys)
}

func commonPrefix(changes []*Change) string {
	prefix := changes[0].ref.id
	for _, c := range changes {
		for !strings.HasPrefix(c.ref.id, prefix) {
			_, size := utf8.DecodeLastRuneInString(prefix)
			prefix = prefix[:len(prefix)-size]
		}
	}
	return strings.TrimRight(prefix, ".") // A last step of dots would be redirected.
}

// listKeys returns the changes whose keys the list may have hidden.
func (s *session) listKeys(ctx context.Context, prefix string, changes []*Change) ([]*Change, error) {
	pairs, meta, err := s.Client.KV().List(prefix, reading(ctx, changes[0].ref.datacenter))
	if isDenied(err) {
		return changes, nil
	} else if err != nil {
		return nil, failed("listing the keys under "+prefix, err)
	}
	if missing := matchKeys(changes, pairs); meta.ResultsFilteredByACLs {
		return missing, nil
	}
	return nil, nil
}

func (s *session) getKeys(ctx context.Context, changes []*Change) error {
	ops := make(api.TxnOps, len(changes))
	for i, c := range changes {
		ops[i] = &api.TxnOp{KV: &api.KVTxnOp{Verb: api.KVGetOrEmpty, Key: c.ref.id}}
	}
	ok, reply, _, err := s.Client.Txn().Txn(ops, reading(ctx, changes[0].ref.datacenter))
	if err != nil {
		return failed("reading keys", err)
	}
	if !ok {
		return errors.New("reading keys: Consul refused a get-or-empty transaction: its servers must be 1.14 or later")
	}
	pairs := make(api.KVPairs, len(reply.Results))
	for i, result := range reply.Results {
		pairs[i] = result.KV
	}
	// An absent key comes back empty. One that the token may not read does not come back.
	for _, c := range matchKeys(changes, pairs) {
		c.Err = hidden("read on the " + c.ref.String())
	}
	return nil
}

// matchKeys returns the changes that have no pair.
func matchKeys(changes []*Change, pairs api.KVPairs) (missing []*Change) {
	found := make(map[string]*api.KVPair, len(pairs))
	for _, pair := range pairs {
		found[pair.Key] = pair
	}
	for _, c := range changes {
		if pair := found[c.ref.id]; pair == nil {
			missing = append(missing, c)
		} else if pair.ModifyIndex != 0 {
			want := as[*key](c.want)
			c.have = &key{pair, c.ref.datacenter, want == nil || want.sensitive}
		}
	}
	return missing
}

func keyOp(c *Change) *api.TxnOp {
	op := &api.KVTxnOp{Verb: api.KVDeleteCAS, Key: c.ref.id}
	if have := as[*key](c.have); have != nil {
		op.Index = have.ModifyIndex
	}
	if want := as[*key](c.want); want != nil {
		op.Verb, op.Value, op.Flags = api.KVCAS, want.Value, want.Flags
	}
	return &api.TxnOp{KV: op}
}

func (s *session) writeKeys(ctx context.Context, changes []*Change) {
	var small, large []*Change
	for _, c := range changes {
		if batchBytes(c) > maxTxnBytes/2 {
			large = append(large, c)
		} else {
			small = append(small, c)
		}
	}
	s.writeBatches(ctx, small)
	oneByOne((*session).writeLargeKey)(s, ctx, large)
}

// writeLargeKey is for a value that would not fit a transaction beside its page.
func (s *session) writeLargeKey(ctx context.Context, c *Change) error {
	checkedBySet := func() (resource, error) { return c.have, nil }
	return s.writeMarked(ctx, c, checkedBySet, func() error {
		op, options := keyOp(c).KV, writing(ctx)
		options.Datacenter = c.ref.datacenter
		written, _, err := s.Client.KV().CAS(&api.KVPair{Key: op.Key, Value: op.Value, Flags: op.Flags, ModifyIndex: op.Index}, options)
		if err == nil && !written {
			return ErrStale
		}
		return failed("writing", err)
	})
}
