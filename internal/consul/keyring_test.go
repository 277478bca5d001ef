package consul

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const oldKey, newKey = "c2l4dGVlbiBieXRlIGtleQ==", "+/+/dGVlbiBieXRlIGtleQ=="

// Consul holds this text.
func TestPublishedKeyringKeepsItsFormat(t *testing.T) {
	for text, keys := range map[string][]string{
		oldKey: {oldKey}, oldKey + " +" + newKey: {oldKey, newKey}, newKey + " =" + oldKey: {newKey, oldKey}, newKey + " -" + oldKey: {newKey},
	} {
		ring, err := ParseKeyring(text + "\n")
		require.NoError(t, err)
		require.Equal(t, keys, ring.Keys())
		require.Equal(t, text, ring.String())
	}
}

func FuzzKeyring(f *testing.F) {
	f.Add(oldKey + " +" + newKey)
	f.Add(oldKey + "  ")
	f.Fuzz(func(t *testing.T, text string) {
		if ring, err := ParseKeyring(text); err == nil {
			again, err := ParseKeyring(ring.String())
			require.NoError(t, err)
			require.Equal(t, ring, again)
		}
	})
}
