package authmethod

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStoredReviewerTokenIsKeptOnlyWhileAsGoodAsAFreshOne(t *testing.T) {
	now := time.Now()
	token := func(age, life time.Duration) claims {
		return claims{tokenIdentity{keyID: "current"}, now.Add(-age), now.Add(life - age)}
	}
	const day = 24 * time.Hour
	once, watch := &Options{}, &Options{ReviewerTTL: day, ReviewerRefresh: time.Hour}
	underOldKey := token(0, day)
	underOldKey.identity.keyID = "old"

	for name, test := range map[string]struct {
		options       *Options
		stored, fresh claims
		kept          bool
	}{
		"lasting":                    {once, token(365*day, lastingLife), token(0, lastingLife), true},
		"left by -watch":             {once, token(0, day), token(0, lastingLife), false},
		"young":                      {watch, token(time.Minute, day), token(0, day), true},
		"old":                        {watch, token(time.Hour, day), token(0, day), false},
		"left by one run":            {watch, token(0, lastingLife), token(0, day), false},
		"capped, and half gone":      {watch, token(30*time.Minute, time.Hour), token(0, time.Hour), false},
		"signed by the outgoing key": {watch, underOldKey, token(0, day), false},
		"not a token":                {watch, readClaims("a.b.c"), token(0, day), false},
	} {
		assert.Equal(t, test.kept, test.options.mayKeep(test.stored, test.fresh, now), name)
	}
}

func TestKeySetIsTheSameInAnyOrderAndRefusedWhenUnusable(t *testing.T) {
	parse := func(keys ...jose.JSONWebKey) ([]string, error) {
		body, err := json.Marshal(jose.JSONWebKeySet{Keys: keys})
		require.NoError(t, err)
		return parseJWKS(body)
	}
	var keys [2]jose.JSONWebKey
	for i := range keys {
		private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		require.NoError(t, err)
		keys[i].Key = private.Public()
	}
	one, err := parse(keys[0], keys[1])
	require.NoError(t, err)
	other, err := parse(keys[1], keys[0], keys[1])
	require.NoError(t, err)
	assert.Len(t, one, 2)
	assert.Equal(t, one, other)

	_, err = parse()
	assert.Error(t, err)
	_, err = parse(jose.JSONWebKey{Key: []byte("a shared secret")})
	assert.Error(t, err)
}
