package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"google.golang.org/api/compute/v1"

	"github.com/legate-k8s/legate/internal/discover/query"
)

const gceScope = "https://www.googleapis.com/auth/compute.readonly"

func connectGCE(ctx context.Context, q query.Query) (search, error) {
	zones, err := regexp.Compile("^(?:" + cmp.Or(q.ZonePattern, ".*") + ")$")
	if err != nil {
		return nil, fmt.Errorf("zone_pattern: %w", err)
	}
	api, err := newComputeAPI(ctx, q)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) ([]query.Server, error) { return lookUpGCE(ctx, api, zones, q) }, nil
}

func lookUpGCE(ctx context.Context, api *computeAPI, zones *regexp.Regexp, q query.Query) (servers []query.Server, err error) {
	var unreachable []string
	err = eachPage(func(token string) (string, error) {
		page, err := api.instances(ctx, token)
		if err != nil {
			return "", fmt.Errorf("listing the instances of %s: %w. It needs credentials that allow compute.instances.list", api.project, err)
		}
		for scope, zone := range page.Items {
			if !zones.MatchString(path.Base(scope)) {
				continue
			}
			if zone.Warning != nil && zone.Warning.Code == "UNREACHABLE" {
				page.Unreachables = append(page.Unreachables, scope)
			}
			for _, instance := range zone.Instances {
				servers = append(servers, gceAddresses(instance, q, path.Base(scope))...)
			}
		}
		for _, scope := range page.Unreachables {
			if zones.MatchString(path.Base(scope)) {
				unreachable = append(unreachable, path.Base(scope))
			}
		}
		return page.NextPageToken, nil
	})
	// One zone's outage must not hide the servers in the others, nor pass for "no match".
	if err == nil && len(servers) == 0 && len(unreachable) > 0 {
		slices.Sort(unreachable)
		return nil, fmt.Errorf("GCE could not list %s, and no other zone has a match", strings.Join(slices.Compact(unreachable), ", "))
	}
	return servers, err
}

// gceAddresses returns that of the first interface, or of the first on the query's network.
func gceAddresses(i *compute.Instance, q query.Query, zone string) []query.Server {
	lacks := func(tag string) bool { return i.Tags == nil || !slices.Contains(i.Tags.Items, tag) }
	// A stopped instance keeps its address.
	if cmp.Or(i.Status, "RUNNING") != "RUNNING" || !hasTags(i.Labels, q.Tags) || slices.ContainsFunc(q.NetworkTags, lacks) {
		return nil
	}
	for _, nic := range i.NetworkInterfaces {
		if q.Network == "" || names(q.Network, nic.Network) {
			return []query.Server{{IP: ip(nic.NetworkIP), Name: i.Name, Zone: zone, Network: nic.Network[strings.LastIndex(nic.Network, "/")+1:]}}
		}
	}
	return nil
}

func newComputeAPI(ctx context.Context, q query.Query) (*computeAPI, error) {
	api := &computeAPI{project: cmp.Or(q.Project, os.Getenv("GOOGLE_CLOUD_PROJECT"))}
	identity, err := gceCredentials(q)
	if err != nil {
		return nil, fmt.Errorf("%w. Give credentials_file, or set GOOGLE_APPLICATION_CREDENTIALS", err)
	}
	if api.project == "" && identity != nil {
		if api.project, err = identity.ProjectID(ctx); err != nil {
			return nil, fmt.Errorf("asking for the credentials' project: %w. Add project_name=NAME", err)
		}
	}
	if api.project == "" {
		return nil, errors.New("no GCE project is set: add project_name=NAME")
	}
	api.service, err = newComputeService(ctx, q.Endpoint, identity)
	return api, err
}

// gceCredentials returns nil for an emulator that is given none.
func gceCredentials(q query.Query) (*auth.Credentials, error) {
	options := &credentials.DetectOptions{Scopes: []string{gceScope}}
	switch {
	case q.CredentialsFile != "":
		return credentials.NewCredentialsFromFile(credentials.ServiceAccount, q.CredentialsFile, options)
	case q.Emulated():
		return nil, nil
	}
	return credentials.DetectDefault(options)
}
