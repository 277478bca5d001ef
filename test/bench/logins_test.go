package bench

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// BenchmarkLogins times each method in two ways, with every pod's own token.
// "Consul alone" calls the login endpoint from this process, over connections
// that stay open. "client-acl-init" runs the real program for each pod, so it
// also pays, on this one machine, for a process, a TLS handshake and the files.
func BenchmarkLogins(b *testing.B) {
	const kubernetesPods, jwtPods, concurrency = 300, 1000, 50
	kube, consul := harness.NewKube(b), harness.NewConsul(b, harness.ConsulOptions{})

	byKubernetes := newShop(b, kube, consul, "kubernetes")
	pods := createPods(b, byKubernetes, kubernetesPods)
	method := byKubernetes.Cluster.KubernetesMethod()
	baseline := directLoginRate(b, consul, method, pods, concurrency)
	time.Sleep(5 * time.Second) // Consul's rate limiter gets its burst back.
	kubernetesInit := initLoginRate(b, consul, method, pods, kubernetesPods)

	byJWT := newShop(b, kube, consul, "jwt", "authMethod: {type: jwt}")
	pods = createPods(b, byJWT, jwtPods)
	method = byJWT.Cluster.JWTMethod()
	jwtDirect := directLoginRate(b, consul, method, pods, concurrency)
	jwtInit := initLoginRate(b, consul, method, pods, concurrency)

	row := func(method, client string, logins, atOnce int, rate float64, target string) string {
		return fmt.Sprintf("%s\t%s\t%d\t%d\t%.1f\t%.2f\t%s", method, client, logins, atOnce, rate, rate/baseline, target)
	}
	printRows("Logins to one Consul server by HTTPS, from one address. Each row left exactly one token per login.",
		"method\tclient\tlogins\tat once\tper second\tratio\ttarget",
		row("kubernetes", "Consul alone", kubernetesPods, concurrency, baseline, ""),
		row("kubernetes", "client-acl-init", kubernetesPods, kubernetesPods, kubernetesInit, "0.9"),
		row("jwt", "Consul alone", jwtPods, concurrency, jwtDirect, "50"),
		row("jwt", "client-acl-init", jwtPods, concurrency, jwtInit, "50"))
}

// directLoginRate logs its tokens out again.
func directLoginRate(b *testing.B, consul *harness.Consul, method string, pods []*harness.Pod, concurrency int) float64 {
	b.Helper()
	transport := &http.Transport{TLSClientConfig: consul.CA.TLSConfig(), MaxIdleConnsPerHost: concurrency}
	defer transport.CloseIdleConnections()
	client := harness.Must(api.NewClient(&api.Config{Address: consul.Servers[0].URL(), HttpClient: &http.Client{Transport: transport}}))(b)

	bearers := make([]string, len(pods))
	for i, pod := range pods {
		bearers[i] = harness.Must(pod.ReadFile(contract.InitContainer, contract.BearerFile))(b)
	}
	tokens := make([]*api.ACLToken, len(pods))
	took := inParallel(b, len(pods), concurrency, func(i int) (err error) {
		tokens[i], _, err = client.ACL().Login(&api.ACLLoginParams{AuthMethod: method, BearerToken: bearers[i]}, nil)
		return err
	})
	require.Len(b, harness.Must(consul.Tokens(b.Context(), method))(b), len(pods))

	inParallel(b, len(pods), concurrency, func(i int) error {
		_, err := client.ACL().Logout(&api.WriteOptions{Token: tokens[i].SecretID})
		return err
	})
	return float64(len(pods)) / took.Seconds()
}

func initLoginRate(b *testing.B, consul *harness.Consul, method string, pods []*harness.Pod, concurrency int) float64 {
	b.Helper()
	commands := make([]harness.Command, len(pods))
	for i, pod := range pods {
		commands[i] = harness.Must(pod.Command(contract.InitContainer))(b)
	}
	took := inParallel(b, len(pods), concurrency, func(i int) error {
		result, err := commands[i].Run(b.Context())
		if err != nil {
			return err
		}
		return result.Err()
	})

	var held, existing []string
	for _, pod := range pods {
		held = append(held, harness.Must(pod.Token())(b))
	}
	for _, token := range harness.Must(consul.Tokens(b.Context(), method))(b) {
		existing = append(existing, token.SecretID)
	}
	require.ElementsMatch(b, held, existing)
	return float64(len(pods)) / took.Seconds()
}
