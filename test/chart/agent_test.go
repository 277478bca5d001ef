package chart

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

func (in *install) runsANodeAgent(t *testing.T) {
	ctx, node := t.Context(), in.NewNode("worker-1")
	template := harness.Must(in.Client.AppsV1().DaemonSets(namespace).Get(ctx, release+"-client", metav1.GetOptions{}))(t).Spec.Template
	template.Namespace, template.Name = namespace, "client"
	// The stand-in kubelet reads no variable from a Secret.
	ca := &template.Spec.InitContainers[0].Env[len(template.Spec.InitContainers[0].Env)-1]
	ca.Value, ca.ValueFrom = string(in.secret(t, ca.ValueFrom.SecretKeyRef.Name).Data[ca.ValueFrom.SecretKeyRef.Key]), nil
	pod := harness.Must(node.Create(ctx, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}))(t)
	require.NoError(t, pod.Init(ctx))

	// Not pod.Start, which would move the listeners that this test is about.
	command := harness.Must(pod.Command("consul"))(t)
	command.Path, command.Args = harness.Must(harness.Program("consul"))(t), command.Args[1:]
	agent := harness.Must(command.Start())(t)
	defer agent.Kill()

	app := harness.Must(node.Create(ctx, harness.AppPod(contract.InjectEnabled, "app")))(t)
	require.NoError(t, app.Init(ctx))
	require.NoError(t, agent.Await(ctx, "the app to register at its node's agent", func(ctx context.Context) error {
		result, err := app.Exec(ctx, "app", "consul", "services", "register", "-name=default-enabled")
		if err != nil {
			return err
		}
		return result.Err()
	}))
	require.Contains(t, harness.Must(app.Command("app"))(t).Env, "CONSUL_HTTP_ADDR=https://"+net.JoinHostPort(node.IP, "8501"))
	require.Equal(t, node.IP, harness.Must(in.consul.Member(node.Name))(t).Addr)

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(harness.Must(app.ReadFile("app", contract.LoginDir+"/"+contract.CAFileName))(t)))
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, NextProtos: []string{"h2"}, MinVersion: tls.VersionTLS12}}
	require.NoError(t, harness.Must(dialer.DialContext(ctx, "tcp", net.JoinHostPort(node.IP, strconv.Itoa(contract.GRPCPort))))(t).Close())
	_, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(node.IP, strconv.Itoa(contract.HTTPPort)))
	require.ErrorContains(t, err, "refused", "with httpsOnly there is no HTTP")
}
