// Package chart tests charts/legate with real Helm, and what it renders with a
// real API server and Consul.
package chart

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/test/harness"
)

const (
	release   = "legate"
	namespace = "legate-system"
	// minimal is the least that renders.
	minimal = `externalServers: {hosts: [consul.example.com]}`
)

func chartFile(t *testing.T, name string) string {
	return filepath.Join(harness.Must(harness.Root())(t), "charts", "legate", name)
}

func read(t *testing.T, path string) string { return string(harness.Must(os.ReadFile(path))(t)) }

func write(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func sample(t *testing.T) string {
	return read(t, harness.Must(harness.Sample("values-serverless.yaml"))(t))
}

// helm runs Helm with each of values as a file, and with none of the user's own settings.
func helm(t *testing.T, args []string, values ...string) harness.Result {
	for _, layer := range values {
		args = append(args, "--values", write(t, "values.yaml", layer))
	}
	command := harness.Command{Path: harness.Must(harness.Program("helm"))(t), Args: append(args, "--namespace", namespace), Env: []string{"HOME=" + t.TempDir()}}
	return harness.Must(command.Run(t.Context()))(t)
}

func template(t *testing.T, values ...string) harness.Result {
	return helm(t, []string{"template", release, chartFile(t, "")}, values...)
}

// manifest is what Helm rendered.
type manifest struct {
	t       *testing.T
	text    string
	objects []*unstructured.Unstructured
}

func render(t *testing.T, values ...string) *manifest {
	result := template(t, values...)
	require.NoError(t, result.Err())
	m := &manifest{t: t, text: result.Stdout}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(m.text)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(object)
		if errors.Is(err, io.EOF) {
			return m
		}
		require.NoError(t, err)
		m.objects = append(m.objects, object)
	}
}

func (m *manifest) find(kind, name string) *unstructured.Unstructured {
	for _, object := range m.objects {
		if object.GetKind() == kind && object.GetName() == name {
			return object
		}
	}
	return nil
}

// get returns the release's object of that kind and component. A field that T lacks fails the test.
func get[T any](m *manifest, kind, component string) *T {
	object := m.find(kind, release+"-"+component)
	require.NotNil(m.t, object, "no %s for %s", kind, component)
	typed := new(T)
	require.NoError(m.t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, typed, true))
	return typed
}

// values loads the ConfigMap as the binaries do.
func (m *manifest) values() *config.Values {
	return harness.Must(config.Load(write(m.t, "values.yaml", get[corev1.ConfigMap](m, "ConfigMap", "config").Data["values.yaml"])))(m.t)
}

// variants, each laid over the sample, take every branch of the templates between them.
var variants = map[string]string{
	"sample": ``,
	"secrets and HTTPS on the node": `
global:
  datacenter: dc7
  logJSON: true
  imagePullPolicy: Always
  imagePullSecrets: [{name: registry}]
  extraLabels: {team: platform, tier: 1}
  recursors: [192.0.2.53]
  metrics: {enabled: true, enableAgentMetrics: true}
  tls: {enableAutoEncrypt: true, caCert: {secretName: consul-ca}}
  acls: {bootstrapToken: {secretName: consul-token, secretKey: token}}
  gossipEncryption: {secretName: consul-gossip, secretKey: key}
externalServers: {tlsServerName: server.dc7.consul}
client: {nodeMeta: {rack: r1}}`,
	"jwt and host network and beside the servers": `
global:
  tls: {verify: false, enableAutoEncrypt: true, httpsOnly: false}
  gossipEncryption: {secretName: consul-gossip, secretKey: key, delivery: secret}
externalServers: {useSystemRoots: true, hosts: ["a.example.com:443", "[2001:db8::1]:8501", "2001:db8::2"]}
authMethod: {type: jwt}
client: {hostNetwork: true, exposeGossipPorts: false, join: [], grpc: false}
webhook: {hostNetwork: true, tls: {secretName: own, caBundle: PEM}}
serverACLInit: {enabled: false}`,
	"discovered servers": `
externalServers: {hosts: ["provider=aws tag_key=role tag_value=consul", consul.example.com]}
client: {join: []}
discovery: {gossipPort: 9301}`,
	"discovered gossip": `
global: {datacenter: dc7}
externalServers: {hosts: ["exec=/bin/servers"]}
client: {join: ["provider=gce tag_value=consul", "provider=gce tag_value=spare"]}`,
	"exposed servers and a tuned controller": `
definitions: {allowScripts: true, newerKeys: [later]}
expose:
  enabled: true
  namespace: ` + namespace + `
  type: NodePort
  nodeAddress: ExternalIP
  ports: {api: [8501]}
  service: {udp: false, labels: {tier: 1}, annotations: {cloud.test/account: 123456789012}, perServer: [{annotations: {a: b}}]}
controllerManager:
  replicas: 2
  serviceAccount: {annotations: {cloud.test/role: finder}}
  env: [{name: REGION, value: north}]
  volumes: [{name: keys, secret: {secretName: keys}}]
  volumeMounts: [{name: keys, mountPath: /keys}]
  tolerations: [{operator: Exists}]`,
	"no TLS or ACLs": `
global: {tls: {enabled: false}, acls: {manageSystemACLs: false}, gossipEncryption: {value: a2V5}}
client: {exposeGossipPorts: false}`,
	"consul-k8s's client keys": `
authMethod: {name: made-before}
serverACLInit: {enabled: false}
client:
  image: hashicorp/consul:1.22.0
  dnsPolicy: Default
  dataDirectoryHostPath: /var/lib/consul
  extraConfig: |
    {"log_level": "debug", "node_meta": {"price": "$(POD_UID) $$"}}
  extraVolumes: [{type: secret, name: agent.extras, load: true}, {type: configMap, name: scripts, items: [{key: a, path: b}]}]
  extraEnvironmentVars: {GOMEMLIMIT: 200000000}
  extraLabels: {app: consul, legate.consul/inject: enabled}
  priorityClassName: system-node-critical
  securityContext: {runAsNonRoot: false, runAsUser: 0}
  containerSecurityContext: {client: {readOnlyRootFilesystem: false}, tlsInit: null}
  tolerations: |
    - operator: Exists
  nodeSelector: |
    pool: general
  affinity: |
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: spot, operator: DoesNotExist}]}]
  annotations: |
    release: {{ .Release.Name }}
  updateStrategy: |
    type: OnDelete
  serviceAccount:
    annotations: |
      example.com/role: agent`,
}
