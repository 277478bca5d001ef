package discover

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"cloud.google.com/go/auth"
	"github.com/cenkalti/backoff/v5"
)

// computeAPI makes the one call that discovery needs. Google's generated client
// would bring half a million lines and gRPC for it, and does not retry.
type computeAPI struct {
	endpoint, project string
	credentials       *auth.Credentials
}

const (
	gceEndpoint = "https://compute.googleapis.com"
	// gceFields leaves out the disks and the metadata, which may hold secrets.
	gceFields   = "nextPageToken,unreachables,items/*/warning/code,items/*/instances(name,status,labels,tags/items,networkInterfaces(network,networkIP))"
	gceAttempts = 4
)

type gcePage struct {
	// Items has keys like zones/us-east1-b.
	Items map[string]struct {
		Instances []gceInstance
		Warning   struct{ Code string }
	}
	Unreachables  []string
	NextPageToken string
}

type gceInstance struct {
	Name, Status      string
	Labels            map[string]string
	Tags              struct{ Items []string }
	NetworkInterfaces []struct{ Network, NetworkIP string }
}

// instances returns one page of instances.aggregatedList.
func (c *computeAPI) instances(ctx context.Context, token string) (*gcePage, error) {
	parameters := url.Values{"fields": {gceFields}, "returnPartialSuccess": {"true"}}
	if token != "" {
		parameters.Set("pageToken", token)
	}
	base := strings.TrimSuffix(strings.TrimSuffix(cmp.Or(c.endpoint, gceEndpoint), "/"), "/compute/v1")
	address := base + "/compute/v1/projects/" + url.PathEscape(c.project) + "/aggregated/instances?" + parameters.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if c.credentials != nil {
		bearer, err := c.credentials.Token(ctx)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+bearer.Value)
	}
	return backoff.Retry(ctx, func() (*gcePage, error) { return readGCEPage(request) }, backoff.WithMaxTries(gceAttempts))
}

func readGCEPage(request *http.Request) (*gcePage, error) {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // Without the long URL.
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, gceError(response)
	}
	var page gcePage
	if err := json.NewDecoder(response.Body).Decode(&page); err != nil {
		return nil, fmt.Errorf("reading the reply: %w", err)
	}
	return &page, nil
}

func gceError(response *http.Response) error {
	type cause struct{ Reason string }
	var reply struct {
		Error struct {
			Message string
			Errors  []cause
		}
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&reply) // The status alone will do.
	err := fmt.Errorf("%s: %s", response.Status, cmp.Or(reply.Error.Message, "no reason given"))
	// GCE throttles with 403 as well as 429.
	throttled := slices.Contains(reply.Error.Errors, cause{"rateLimitExceeded"}) || slices.Contains(reply.Error.Errors, cause{"userRateLimitExceeded"})
	if throttled || response.StatusCode == http.StatusTooManyRequests || response.StatusCode >= http.StatusInternalServerError {
		return err
	}
	return backoff.Permanent(err)
}
