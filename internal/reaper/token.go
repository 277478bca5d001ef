package reaper

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// token is what the reaper keeps of a Consul token.
type token struct {
	accessor string
	created  time.Time
	// role is the one that Consul bound to say which namespace the login came
	// from. A token lacks it if it is consul-k8s's, or if the role was deleted.
	role, namespace string

	// The rest is what the login said of itself, which nobody checked.
	pod     podName
	podUID  string
	attempt int64
}

func (t *token) vouchedFor() bool { return t.role != "" }

func listTokens(ctx context.Context, grants Grants) ([]token, error) {
	methods, err := grants.Methods(ctx)
	if err != nil {
		return nil, err
	}
	var tokens []token
	for _, method := range methods {
		entries, _, err := grants.Consul().ACL().TokenListFiltered(
			api.ACLTokenFilterOptions{AuthMethod: method}, new(api.QueryOptions).WithContext(ctx))
		if err != nil {
			return nil, fmt.Errorf("listing the tokens of %s: %w", method, consul.Diagnose(err))
		}
		for _, entry := range entries {
			// A proxy that drops the query must not put others' tokens at risk.
			if strings.EqualFold(entry.AuthMethod, method) {
				tokens = append(tokens, readToken(entry, grants))
			}
		}
	}
	return tokens, nil
}

func readToken(entry *api.ACLTokenListEntry, grants Grants) token {
	t := parseDescription(entry.Description)
	t.accessor, t.created = entry.AccessorID, entry.CreateTime
	for _, link := range entry.Roles {
		// A node agent stands or falls by being listed, whatever its namespace's label.
		if namespace := grants.NamespaceOf(link.Name); namespace != "" && (t.role == "" || grants.IsNodeAgent(link.Name)) {
			t.role, t.namespace = link.Name, namespace
		}
	}
	return t
}

// parseDescription reads the login's meta, which Consul appends as JSON.
func parseDescription(description string) token {
	var t token
	var meta map[string]string
	_, encoded, _ := strings.Cut(description, ": ")
	if json.Unmarshal([]byte(encoded), &meta) != nil {
		return t
	}
	if namespace, name, ok := strings.Cut(meta[contract.MetaPod], "/"); ok && namespace != "" {
		t.pod = podName{namespace, name}
	}
	t.podUID = meta[contract.MetaPodUID]
	if attempt, err := strconv.ParseInt(meta[contract.MetaAttempt], 10, 64); err == nil {
		t.attempt = attempt
	}
	return t
}
