package monitor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/state"
)

type result struct{ status, output string }

// probe judges as a Consul agent does. Its output holds neither the URL nor the
// answer's body, since everyone who reads the service reads that.
func probe(ctx context.Context, definition *api.HealthCheckDefinition) result {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(definition.TimeoutDuration, state.DefaultTimeout))
	defer cancel()
	if definition.HTTP == "" {
		return probeTCP(ctx, definition.TCP)
	}
	response, err := send(ctx, definition)
	if withURL := new(url.Error); errors.As(err, &withURL) {
		err = withURL.Err
	}
	if err != nil {
		return result{api.HealthCritical, "HTTP: " + err.Error()}
	}
	_ = response.Body.Close()
	output := fmt.Sprintf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	switch {
	case response.StatusCode/100 == 2:
		return result{api.HealthPassing, output}
	case response.StatusCode == http.StatusTooManyRequests:
		return result{api.HealthWarning, output}
	}
	return result{api.HealthCritical, output}
}

func probeTCP(ctx context.Context, address string) result {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return result{api.HealthCritical, "TCP: " + err.Error()}
	}
	_ = connection.Close()
	return result{api.HealthPassing, "TCP: connected to " + address}
}

func send(ctx context.Context, definition *api.HealthCheckDefinition) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, definition.Method, definition.HTTP, strings.NewReader(definition.Body))
	if err != nil {
		return nil, err
	}
	for name, values := range definition.Header {
		for _, value := range values {
			request.Header.Add(name, value)
		}
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	if request.UserAgent() == "" {
		request.Header.Set("User-Agent", "legate-monitor/"+contract.Version)
	}
	// A kept connection would pass a service that accepts no new ones.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		ServerName: definition.TLSServerName, InsecureSkipVerify: definition.TLSSkipVerify,
	}}}
	return client.Do(request)
}
