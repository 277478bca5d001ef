package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/discover/query"
)

const azureEndpoint = "https://management.azure.com"

type azurePage struct {
	Value    []azureInterface
	NextLink string
}

type azureInterface struct {
	Name, Location string
	Tags           map[string]string
	Properties     struct {
		IPConfigurations []struct {
			Properties struct {
				PrivateIPAddress string
				Subnet           struct{ ID string }
			}
		}
	}
}

func connectAzure(_ context.Context, q query.Query) (search, error) {
	subscription := cmp.Or(q.SubscriptionID, os.Getenv("ARM_SUBSCRIPTION_ID"), os.Getenv("AZURE_SUBSCRIPTION_ID"))
	if subscription == "" {
		return nil, errors.New("no Azure subscription is set: add subscription_id=ID or set ARM_SUBSCRIPTION_ID")
	}
	endpoint := strings.TrimSuffix(cmp.Or(q.Endpoint, azureEndpoint), "/")
	pipeline, err := azurePipeline(q, endpoint)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) ([]query.Server, error) {
		return lookUpInterfaces(ctx, pipeline, endpoint, subscription, q)
	}, nil
}

// lookUpInterfaces reads network interfaces, whose tags are the ones that Consul matches.
func lookUpInterfaces(ctx context.Context, pipeline runtime.Pipeline, endpoint, subscription string, q query.Query) (servers []query.Server, err error) {
	first, permission := interfacesURL(endpoint, subscription, q)
	err = eachPage(func(link string) (string, error) {
		page, err := readAzurePage(ctx, pipeline, cmp.Or(link, first))
		if err != nil {
			return "", fmt.Errorf("listing network interfaces: %w. It needs credentials that allow %s", err, permission)
		}
		for _, nic := range page.Value {
			servers = append(servers, nic.addresses(q)...)
		}
		if page.NextLink != "" && !sameServer(page.NextLink, endpoint) {
			return "", errors.New("the next page is on another server, which would get the token")
		}
		return page.NextLink, nil
	})
	return servers, err
}

func interfacesURL(endpoint, subscription string, q query.Query) (address, permission string) {
	address = endpoint + "/subscriptions/" + url.PathEscape(subscription)
	if q.ResourceGroup != "" {
		address += "/resourceGroups/" + url.PathEscape(q.ResourceGroup)
	}
	if q.ScaleSet != "" {
		return address + "/providers/microsoft.Compute/virtualMachineScaleSets/" + url.PathEscape(q.ScaleSet) + "/networkInterfaces?api-version=2018-10-01",
			"Microsoft.Compute/virtualMachineScaleSets/*/read"
	}
	return address + "/providers/Microsoft.Network/networkInterfaces?api-version=2024-05-01", "Microsoft.Network/networkInterfaces/read"
}

func sameServer(link, endpoint string) bool {
	a, errA := url.Parse(link)
	b, errB := url.Parse(endpoint)
	// Azure writes :443 in some links.
	return errA == nil && errB == nil && a.Scheme == b.Scheme &&
		strings.EqualFold(strings.TrimSuffix(a.Host, ":443"), strings.TrimSuffix(b.Host, ":443"))
}

func readAzurePage(ctx context.Context, pipeline runtime.Pipeline, address string) (page azurePage, err error) {
	// Azure's links may hold spaces and semicolons.
	if address, err = runtime.EncodeQueryParams(address); err != nil {
		return page, err
	}
	request, err := runtime.NewRequest(ctx, http.MethodGet, address)
	if err != nil {
		return page, err
	}
	response, err := pipeline.Do(request)
	if err != nil {
		return page, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var reply struct {
			Error struct{ Code, Message string }
		}
		_ = runtime.UnmarshalAsJSON(response, &reply) // The status alone will do.
		return page, fmt.Errorf("%s: %s %s", response.Status, reply.Error.Code, reply.Error.Message)
	}
	err = runtime.UnmarshalAsJSON(response, &page)
	return page, err
}

func (nic azureInterface) addresses(q query.Query) (servers []query.Server) {
	// A tag's name has no letter case in Azure; its value has.
	tags := map[string]string{}
	for name, value := range nic.Tags {
		tags[strings.ToLower(name)] = value
	}
	for _, tag := range q.Tags {
		if tags[strings.ToLower(tag.Key)] != tag.Value {
			return nil
		}
	}
	for _, config := range nic.Properties.IPConfigurations {
		network, _, _ := strings.Cut(config.Properties.Subnet.ID, "/subnets/")
		if q.Network == "" || names(q.Network, network) {
			_, name := path.Split(network)
			servers = append(servers, query.Server{IP: ip(config.Properties.PrivateIPAddress), Name: nic.Name, Zone: nic.Location, Network: name})
		}
	}
	return servers
}

func azurePipeline(q query.Query, endpoint string) (runtime.Pipeline, error) {
	options := policy.ClientOptions{Telemetry: policy.TelemetryOptions{Disabled: !q.Telemetry}}
	credential, err := azureCredential(q, endpoint, options)
	if err != nil {
		return runtime.Pipeline{}, err
	}
	if credential == nil {
		return runtime.NewPipeline("legate", "v"+contract.Version, runtime.PipelineOptions{}, &options), nil
	}
	options.Cloud.Services = map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: endpoint, Audience: endpoint}}
	client, err := arm.NewClient("legate", "v"+contract.Version, credential, &arm.ClientOptions{ClientOptions: options, DisableRPRegistration: true})
	if err != nil {
		return runtime.Pipeline{}, err
	}
	return client.Pipeline(), nil
}

// azureCredential returns nil for an emulator that is given none, or has no TLS to protect them.
func azureCredential(q query.Query, endpoint string, options policy.ClientOptions) (azcore.TokenCredential, error) {
	tenant, client := cmp.Or(q.TenantID, os.Getenv("ARM_TENANT_ID")), cmp.Or(q.ClientID, os.Getenv("ARM_CLIENT_ID"))
	secret := cmp.Or(q.Secret, os.Getenv("ARM_CLIENT_SECRET"))
	if q.Emulated() {
		if secret == "" || !strings.HasPrefix(endpoint, "https:") {
			return nil, nil
		}
		options.Cloud.ActiveDirectoryAuthorityHost = endpoint
	}
	switch {
	case secret == "":
		return azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options, TenantID: tenant})
	case tenant == "" || client == "":
		return nil, errors.New("a client secret needs tenant_id and client_id, or ARM_TENANT_ID and ARM_CLIENT_ID")
	}
	return azidentity.NewClientSecretCredential(tenant, client, secret, &azidentity.ClientSecretCredentialOptions{
		ClientOptions: options, DisableInstanceDiscovery: q.Emulated(),
	})
}
