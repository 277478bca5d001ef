package doctor

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

const consulK8sSelector = "chart=consul-helm"

// consulK8s is what its installation has beyond legate's values.
type consulK8s struct {
	// account is a service account that logs in to the component method.
	account string
	// lacksHost is set if Helm's record shows external servers and no k8sAuthMethodHost.
	lacksHost bool
}

type workload struct {
	metav1.ObjectMeta
	spec corev1.PodSpec
}

// listConsulK8s puts the node agents first, whose settings say the most. The
// Job is there only until it has succeeded.
func (e *exam) listConsulK8s(ctx context.Context) ([]workload, error) {
	options, apps := metav1.ListOptions{LabelSelector: consulK8sSelector}, e.kube.Client.AppsV1()
	daemonSets, err := apps.DaemonSets(e.Namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	deployments, err := apps.Deployments(e.Namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	jobs, err := e.kube.Client.BatchV1().Jobs(e.Namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	var found []workload
	for _, item := range daemonSets.Items {
		found = append(found, workload{item.ObjectMeta, item.Spec.Template.Spec})
	}
	for _, item := range deployments.Items {
		found = append(found, workload{item.ObjectMeta, item.Spec.Template.Spec})
	}
	for _, item := range jobs.Items {
		found = append(found, workload{item.ObjectMeta, item.Spec.Template.Spec})
	}
	// The CNI plugin and the gateways may live in other namespaces, and say nothing more.
	return slices.DeleteFunc(found, func(w workload) bool {
		return !slices.Contains([]string{"client", "connect-injector", "controller", "sync-catalog", "server-acl-init"}, w.Labels["component"])
	}), nil
}

// hasLocalServers reports whether consul-k8s runs servers in this cluster, to which kubernetes.default is the right cluster.
func (e *exam) hasLocalServers(ctx context.Context) bool {
	list, err := e.kube.Client.AppsV1().StatefulSets("").List(ctx, metav1.ListOptions{LabelSelector: consulK8sSelector + ",component=server"})
	return err == nil && len(list.Items) > 0
}

// readConsulK8s reads the workloads, since a chart that was applied as manifests leaves no Helm record.
func (e *exam) readConsulK8s(ctx context.Context, workloads []workload) *installation {
	first := workloads[0]
	found := &installation{
		description: "consul-k8s's release " + first.Labels["release"] + " in namespace " + first.Namespace,
		namespace:   first.Namespace, consulK8s: &consulK8s{}, values: config.Default(),
	}
	values := found.values
	global := &values.Global
	var containers []*corev1.Container
	for _, w := range workloads {
		own := containersOf(&w.spec)
		containers = append(containers, own...)
		if argumentsOf(own...).method() != "" {
			found.consulK8s.account = cmp.Or(found.consulK8s.account, w.spec.ServiceAccountName)
		}
		if w.Labels["component"] == "client" {
			values.Client.Enabled = new(true)
		}
		readSecretNames(&w.spec, global)
	}
	args := argumentsOf(containers...)
	readConnection(args, values)
	global.Name = strings.TrimSuffix(first.Name, "-"+first.Labels["component"])
	// The injector's -acl-auth-method is the one that it gives to meshed pods.
	for _, method := range slices.Concat(args["CONSUL_LOGIN_AUTH_METHOD"], args["-acl-auth-method"]) {
		if strings.Contains(method, "-k8s-component-auth-method") {
			values.AuthMethod.Name = cmp.Or(values.AuthMethod.Name, method)
		}
	}
	global.ACLs.ManageSystemACLs = args.method() != "" ||
		slices.ContainsFunc(workloads, func(w workload) bool { return w.Labels["component"] == "server-acl-init" })

	record := e.readHelmRecord(ctx, first.Namespace, first.Labels["release"])
	token := cmp.Or(record, &helmValues{}).Global.ACLs.BootstrapToken
	global.ACLs.BootstrapToken = config.Secret{
		SecretName: cmp.Or(args.first("-bootstrap-token-secret-name"), token.SecretName, global.Name+"-bootstrap-acl-token"),
		SecretKey:  cmp.Or(args.first("-bootstrap-token-secret-key"), token.SecretKey, "token"),
	}
	found.consulK8s.lacksHost = record != nil && record.ExternalServers.Enabled &&
		record.ExternalServers.K8sAuthMethodHost+record.Global.Federation.K8sAuthMethodHost == ""
	return found
}

func containersOf(spec *corev1.PodSpec) (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func readSecretNames(spec *corev1.PodSpec, global *config.Global) {
	for _, volume := range spec.Volumes {
		if secret := volume.Secret; volume.Name == "consul-ca-cert" && secret != nil && len(secret.Items) > 0 {
			global.TLS.CACert = config.Secret{SecretName: secret.SecretName, SecretKey: secret.Items[0].Key}
		}
	}
	for _, container := range spec.Containers {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; variable.Name == "GOSSIP_KEY" && from != nil && from.SecretKeyRef != nil {
				global.GossipEncryption.Secret = config.Secret{SecretName: from.SecretKeyRef.Name, SecretKey: from.SecretKeyRef.Key}
			}
		}
	}
	global.GossipEncryption.Delivery = config.GossipKeyBySecret
}

// readConnection takes the flags of 0.49 and the variables of 1.x alike.
func readConnection(args arguments, values *config.Values) {
	global, servers := &values.Global, &values.ExternalServers
	servers.Hosts = plainAddresses(slices.Concat(args["-server-address"], args["CONSUL_ADDRESSES"]))
	servers.TLSServerName = args.first("-tls-server-name", "CONSUL_TLS_SERVER_NAME")
	global.TLS.Enabled = args.first("-use-https", "CONSUL_USE_TLS") == "true"
	// With servers of its own, 0.49 names them in this variable alone.
	for _, url := range args["CONSUL_HTTP_ADDR"] {
		if scheme, address, _ := strings.Cut(url, "://"); len(servers.Hosts) == 0 && strings.Contains(address, ".svc:") {
			servers.Hosts, global.TLS.Enabled = plainAddresses([]string{address}), scheme == "https"
		}
	}
	if port, err := strconv.Atoi(args.first("-server-port", "CONSUL_HTTP_PORT")); err == nil {
		servers.HTTPSPort = port
	} else if !global.TLS.Enabled {
		servers.HTTPSPort = contract.HTTPPort
	}
	servers.UseSystemRoots = args.first("CONSUL_CACERT", "CONSUL_CACERT_FILE", "CONSUL_CACERT_PEM") == ""
	global.Datacenter = args.first("-datacenter", "CONSUL_DATACENTER")
	global.Domain = cmp.Or(args.first("-domain"), global.Domain)
	has := func(setting string) bool {
		return slices.ContainsFunc(args["-hcl"], func(hcl string) bool { return strings.Contains(hcl, setting) })
	}
	global.TLS.EnableAutoEncrypt, global.TLS.Verify = has("auto_encrypt"), has("verify_server_hostname")
	values.Client.Join = plainAddresses(args["-retry-join"])
}

// plainAddresses drops provider= and exec=: nothing that is found in a cluster is run here.
func plainAddresses(addresses []string) (plain []string) {
	for _, address := range addresses {
		if _, _, err := consul.SplitAddress(address); err == nil && !slices.Contains(plain, address) {
			plain = append(plain, address)
		}
	}
	return plain
}
