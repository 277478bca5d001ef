package state

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Consuls hold these. If this test fails, every object that a release made looks changed by someone else.
func TestTheStoredFormatNeverChanges(t *testing.T) {
	input, err := Load([]string{samplePath}, nil)
	require.NoError(t, err)
	var got []string
	for _, d := range input.Documents {
		change, err := (&session{Options: Options{Owner: "default"}, changes: map[ref]*Change{}}).declare(t.Context(), d)
		require.NoError(t, err)
		name := change.ref.markName()
		got = append(got, fmt.Sprintf("%02x %s %s", pageNumber(name), name, change.want.fields().digest(name)))
	}
	assert.Equal(t, []string{
		"0b service/external-orders-db/orders-db 635a14dde9b63d856f17909b2f991dfd",
		"f2 policy/orders-reader 3ac905a28e1369daf9c66f3552515bc4",
		"97 role/reporting 74230d9171283f469d90825be531395a",
		"1b token/3696ea20-4020-56e8-8e4e-09a7aff0f5e3 bfb967fa80b1681643fb2d1eefce4ae6",
		"10 query/orders 57a15767f828680aec543961158a8955",
		"cf key/orders/pool-size bcca4419abb962b8c02fdc6bcbe8e4ef",
	}, got)

	_, ops, err := new(ledger).revise([]markEdit{{"key/a", mark{"o", "KeyValue/a", "1", "2"}}})
	require.NoError(t, err)
	assert.JSONEq(t, `{"key/a": {"owner": "o", "source": "KeyValue/a", "digest": "1", "next": "2"}}`, string(ops[0].KV.Value))
	assert.Equal(t, "legate/_state/v1/", marksPrefix)
}

func TestDifferentListsNeverLookAlike(t *testing.T) {
	seen := map[string][]string{}
	for _, list := range [][]string{nil, {""}, {"", ""}, {`""`}, {"a, b"}, {"a", "b"}, {"b", "a"}, {"a", " b"}, {`"a, b"`}, {`"a`, `b"`}} {
		assert.NotContains(t, seen, formatList(list))
		seen[formatList(list)] = list
	}
}
