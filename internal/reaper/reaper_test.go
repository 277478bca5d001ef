package reaper

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/legate-k8s/legate/internal/contract"
)

var (
	start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	web   = podName{"shop", "web"}
	seen  = cluster{
		pods:       map[podName]pod{web: {"web-uid", start}, {"dev", "web"}: {"dev-uid", start}},
		roles:      map[string]bool{"ns_shop": true, "ns_dev": true},
		namespaces: map[string]bool{"shop": true, "dev": true},
	}
)

func TestLivePodKeepsExactlyItsLastTokenWhateverOtherNamespacesClaim(t *testing.T) {
	outsider := rapid.Custom(func(t *rapid.T) token {
		other := token{
			pod:     rapid.SampledFrom([]podName{web, {"dev", "web"}, {}}).Draw(t, "pod"),
			podUID:  rapid.SampledFrom([]string{"web-uid", "dev-uid", ""}).Draw(t, "uid"),
			attempt: rapid.Int64().Draw(t, "attempt"), created: start,
		}
		if rapid.Bool().Draw(t, "vouched for") {
			other.role, other.namespace = "ns_dev", "dev"
		}
		return other
	})
	rapid.Check(t, func(t *rapid.T) {
		attempts := rapid.SliceOfNDistinct(rapid.Int64Min(1), 1, 4, rapid.ID).Draw(t, "attempts")
		tokens := rapid.SliceOf(outsider).Draw(t, "others")
		for _, attempt := range attempts {
			tokens = append(tokens, token{role: "ns_shop", namespace: "shop", pod: web, podUID: "web-uid", attempt: attempt})
		}
		tokens = rapid.Permutation(tokens).Draw(t, "order")
		for i := range tokens {
			tokens[i].accessor = fmt.Sprint(i)
		}
		condemned := judge(tokens, seen)
		for _, each := range tokens {
			if each.namespace == "shop" {
				require.Equal(t, each.attempt != slices.Max(attempts), condemned[each.accessor] != "")
			} else if each.namespace == "dev" && (each.pod == web || each.podUID == "web-uid") {
				require.NotEmpty(t, condemned[each.accessor])
			}
		}
	})
}

func TestTokenWithoutAUIDIsItsPodsUnlessClearlyOlder(t *testing.T) {
	assert.Equal(t, map[string]Reason{"predecessor's": podGone}, judge([]token{
		{accessor: "its own", pod: web, created: start.Add(time.Second)},
		{accessor: "by a slow clock", pod: web, created: start.Add(-time.Minute)},
		{accessor: "predecessor's", pod: web, created: start.Add(-time.Hour)},
	}, seen))
}

func TestPartialGrantGivesWayToTheLoginAfterIt(t *testing.T) {
	assert.Equal(t, map[string]Reason{"partial": superseded}, judge([]token{
		{accessor: "partial", pod: web, podUID: "web-uid", attempt: 1},
		{accessor: "whole", role: "ns_shop", namespace: "shop", pod: web, podUID: "web-uid", attempt: 2},
	}, seen))
}

func TestGracePeriodMustPassUnbroken(t *testing.T) {
	stray := []Stray{{Accessor: "a"}}
	r := &Reaper{grace: time.Minute}
	sweep := func(seconds int, found []Stray) []Stray {
		at := start.Add(time.Duration(seconds) * time.Second)
		return r.overdue(found, at, at)
	}
	assert.Empty(t, sweep(0, stray))
	assert.Empty(t, sweep(59, stray))
	assert.Equal(t, stray, sweep(60, stray))

	assert.Empty(t, sweep(70, nil))
	assert.Empty(t, sweep(80, stray), "it was in order once")
	r.Interrupt()
	assert.Empty(t, sweep(1000, stray), "the cluster could not be seen")
	assert.Equal(t, stray, sweep(1060, stray))
}

func FuzzMetaCannotSpeakForAnotherKey(f *testing.F) {
	f.Add(`","pod-uid":"other`)
	f.Add(`token created via login: {"pod":"/"}`)
	f.Fuzz(func(t *testing.T, text string) {
		assert.Empty(t, parseDescription(text).role)
		meta, err := json.Marshal(map[string]string{
			contract.MetaComponent: text, contract.MetaPod: "shop/web", contract.MetaPodUID: "web-uid", contract.MetaAttempt: "7",
		})
		require.NoError(t, err)
		assert.Equal(t, token{pod: web, podUID: "web-uid", attempt: 7}, parseDescription("token created via login: "+string(meta)))
	})
}
