package discover

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/httptransport"
	"github.com/cenkalti/backoff/v5"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
)

// computeAPI makes the one call that discovery needs.
type computeAPI struct {
	service *compute.Service
	project string
}

const (
	// gceFields leaves out the disks and the metadata, which may hold secrets.
	gceFields   = "nextPageToken,unreachables,items/*/warning/code,items/*/instances(name,status,labels,tags/items,networkInterfaces(network,networkIP))"
	gceAttempts = 4
)

// newComputeService brings its own HTTP client, so that the SDK looks for no credentials itself.
func newComputeService(ctx context.Context, endpoint string, credentials *auth.Credentials) (*compute.Service, error) {
	client := &http.Client{}
	if credentials != nil {
		if err := httptransport.AddAuthorizationMiddleware(client, credentials); err != nil {
			return nil, err
		}
	}
	options := []option.ClientOption{option.WithHTTPClient(client)}
	if endpoint != "" {
		options = append(options, option.WithEndpoint(strings.TrimSuffix(strings.TrimSuffix(endpoint, "/"), "/compute/v1")+"/compute/v1/"))
	}
	return compute.NewService(ctx, options...)
}

// instances returns one page. The SDK does not retry.
func (c *computeAPI) instances(ctx context.Context, token string) (*compute.InstanceAggregatedList, error) {
	call := c.service.Instances.AggregatedList(c.project).Fields(gceFields).ReturnPartialSuccess(true).Context(ctx)
	if token != "" {
		call.PageToken(token)
	}
	return backoff.Retry(ctx, func() (*compute.InstanceAggregatedList, error) {
		page, err := call.Do()
		return page, classifyGCE(err)
	}, backoff.WithMaxTries(gceAttempts))
}

func classifyGCE(err error) error {
	if failed := new(url.Error); errors.As(err, &failed) {
		return failed.Err // Without the long URL.
	}
	reply := new(googleapi.Error)
	if !errors.As(err, &reply) {
		return err
	}
	err = fmt.Errorf("%d %s: %s", reply.Code, http.StatusText(reply.Code), reply.Message)
	// GCE throttles with 403 as well as 429.
	throttled := slices.ContainsFunc(reply.Errors, func(item googleapi.ErrorItem) bool {
		return item.Reason == "rateLimitExceeded" || item.Reason == "userRateLimitExceeded"
	})
	if throttled || reply.Code == http.StatusTooManyRequests || reply.Code >= http.StatusInternalServerError {
		return err
	}
	return backoff.Permanent(err)
}
