package harness

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Kube is a control plane of etcd and kube-apiserver, with RBAC and the default
// admission plugins. No controller runs: nothing makes a namespace's default
// service account (CreateNamespace does), and a deleted namespace stays Terminating.
//
// It takes envtest's binaries but starts them itself, because envtest's
// children outlive a test that is killed.
type Kube struct {
	// URL is https://127.0.0.1:port. The certificate also holds localhost.
	URL string
	CA  *CA
	// Config, Client and the file Kubeconfig are an administrator's.
	Config     *rest.Config
	Client     *kubernetes.Clientset
	Kubeconfig string
	// APIServer is replaced by each restart.
	APIServer *Process

	dir         string
	etcd        *Process
	flags       []string
	signingKeys []string
}

// Issuer is the issuer and default audience of every Kube's tokens. As in real
// life, clusters share it and differ in their keys.
const Issuer = "https://kubernetes.default.svc.cluster.local"

// StartKube starts a control plane. The flags go to kube-apiserver, after ours.
func StartKube(ctx context.Context, flags ...string) (*Kube, error) {
	dir, err := os.MkdirTemp("", "legate-kube-")
	if err != nil {
		return nil, err
	}
	k := &Kube{dir: dir}
	if err := k.start(ctx, flags); err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

func (k *Kube) start(ctx context.Context, flags []string) (err error) {
	var port, etcdPort, peerPort int
	if err := reserve(&port, &etcdPort, &peerPort); err != nil {
		return err
	}
	k.URL = "https://" + Addr(port)
	etcdURL, peerURL := "http://"+Addr(etcdPort), "http://"+Addr(peerPort)
	k.etcd, err = startProgram("etcd", "--data-dir="+k.path("etcd"), "--unsafe-no-fsync", "--logger=zap", "--log-level=error",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)
	if err != nil {
		return err
	}
	if err := k.issueCredentials(); err != nil {
		return err
	}
	k.flags = append([]string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + Loopback, "--advertise-address=" + Loopback, "--secure-port=" + strconv.Itoa(port),
		"--endpoint-reconciler-type=none", // It refuses a loopback address.
		"--service-cluster-ip-range=127.96.0.0/16",
		"--tls-cert-file=" + k.path("tls.crt"), "--tls-private-key-file=" + k.path("tls.key"),
		"--client-ca-file=" + k.path("ca.crt"),
		"--authorization-mode=Node,RBAC", "--allow-privileged",
		"--service-account-issuer=" + Issuer,
	}, flags...)
	return k.RotateSigningKey(ctx, false)
}

func (k *Kube) issueCredentials() (err error) {
	if k.CA, err = NewCA("kubernetes"); err != nil {
		return err
	}
	serving, err := k.CA.Issue(Loopback, "localhost", "kubernetes.default.svc")
	if err != nil {
		return err
	}
	admin, err := k.CA.IssueUser("admin", "system:masters")
	if err != nil {
		return err
	}
	k.Config = &rest.Config{
		Host:            k.URL,
		TLSClientConfig: rest.TLSClientConfig{CAData: k.CA.PEM, CertData: admin.Cert, KeyData: admin.Key},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	if k.Client, err = kubernetes.NewForConfig(k.Config); err != nil {
		return err
	}
	if k.Kubeconfig, err = k.WriteKubeconfig(k.Config); err != nil {
		return err
	}
	_, _, err = serving.Write(k.dir)
	return errors.Join(err, os.WriteFile(k.path("ca.crt"), k.CA.PEM, 0o600))
}

// RotateSigningKey restarts the API server with a new key for service account
// tokens. With keepOld, the earlier keys stay published and valid.
func (k *Kube) RotateSigningKey(ctx context.Context, keepOld bool) error {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	path := k.path("signing-" + rand.Text() + ".key")
	if err := os.WriteFile(path, encodePEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), 0o600); err != nil {
		return err
	}
	if !keepOld {
		k.signingKeys = nil
	}
	k.signingKeys = append(k.signingKeys, path)
	return k.Restart(ctx)
}

// RotateCA restarts the API server under a new CA. It replaces CA, Config,
// Client and Kubeconfig; earlier ones stop working.
func (k *Kube) RotateCA(ctx context.Context) error {
	if err := k.issueCredentials(); err != nil {
		return err
	}
	return k.Restart(ctx)
}

// Restart kills the API server if it runs, and starts it on the same port and
// data. The flags are added to the earlier ones.
func (k *Kube) Restart(ctx context.Context, moreFlags ...string) (err error) {
	k.APIServer.Kill()
	k.flags = append(k.flags, moreFlags...)
	flags := []string{"--service-account-signing-key-file=" + k.signingKeys[len(k.signingKeys)-1]}
	for _, key := range k.signingKeys {
		flags = append(flags, "--service-account-key-file="+key)
	}
	if k.APIServer, err = startProgram("kube-apiserver", append(flags, k.flags...)...); err != nil {
		return err
	}
	return k.APIServer.Await(ctx, "kube-apiserver", func(ctx context.Context) error {
		if k.etcd.Exited() {
			k.APIServer.Kill()
			return fmt.Errorf("etcd ended:\n%s", tail(k.etcd.Output()))
		}
		if err := k.Client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		for _, name := range []string{metav1.NamespaceSystem, metav1.NamespacePublic, metav1.NamespaceDefault} {
			if _, err := k.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

// Close ends the control plane and deletes its files.
func (k *Kube) Close() {
	if k == nil {
		return
	}
	k.APIServer.Kill()
	k.etcd.Kill()
	_ = os.RemoveAll(k.dir)
}

func (k *Kube) path(name string) string { return filepath.Join(k.dir, name) }
