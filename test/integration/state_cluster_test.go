package integration

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
	"github.com/legate-k8s/legate/test/harness"
)

const stateNamespace = "legate"

// stateCluster has the chart installed, for its CRDs and for the controller's rights.
type stateCluster struct {
	*declarer
	kube    *harness.Kube
	objects client.Client
}

func newStateCluster(t *testing.T) *stateCluster {
	c := &stateCluster{declarer: newDeclarer(t, harness.NewConsul(t, harness.ConsulOptions{})), kube: harness.NewKube(t)}
	ctrllog.SetLogger(logr.Discard())
	c.objects = harness.Must(client.New(c.kube.Config, client.Options{}))(t)
	require.NoError(t, c.kube.CreateNamespace(t.Context(), stateNamespace, nil, nil))
	c.helm("install", "legate", filepath.Join(harness.Must(harness.Root())(t), "charts", "legate"),
		"--values", harness.Must(harness.Sample("values-serverless.yaml"))(t), "--set", "state.enabled=true,state.acls.enabled=true")
	return c
}

func (c *stateCluster) helm(args ...string) {
	command := harness.Command{
		Path: harness.Must(harness.Program("helm"))(c), Env: []string{"HOME=" + c.TempDir()},
		Args: append(args, "--kubeconfig", c.kube.Kubeconfig, "--namespace", stateNamespace),
	}
	require.NoError(c, harness.Must(command.Run(c.Context()))(c).Err())
}

// in returns the cluster for a subtest.
func (c *stateCluster) in(t *testing.T) *stateCluster {
	d := *c.declarer
	d.T = t
	return &stateCluster{&d, c.kube, c.objects}
}

func (c *stateCluster) startController(acls bool) *harness.Process {
	values := harness.Must(c.consul.Values(c.owner, fmt.Sprintf("state: {enabled: true, interval: 1s, acls: {enabled: %t, secretNamespace: %s}}", acls, stateNamespace)))(c)
	kubeconfig := harness.Must(c.kube.KubeconfigFor(c.Context(), stateNamespace, "legate-controller"))(c)
	return harness.Start(c.T, "legate", "controller", "--config", values, "--kubeconfig", kubeconfig, "--namespace", stateNamespace)
}

// create returns the objects of the documents as Kind/name.
func (c *stateCluster) create(documents ...string) (sources []string) {
	for document := range strings.SplitSeq(strings.TrimPrefix(strings.Join(documents, ""), "---\n"), "---\n") {
		object := new(unstructured.Unstructured)
		require.NoError(c, yaml.Unmarshal([]byte(document), object))
		c.await(object.GetKind()+" to be served", func() bool {
			err := c.objects.Create(c.Context(), object, client.FieldValidation("Strict"))
			require.True(c, err == nil || meta.IsNoMatchError(err) || apierrors.IsNotFound(err), "%v", err)
			return err == nil
		})
		sources = append(sources, object.GetKind()+"/"+object.GetName())
	}
	return sources
}

func stateObject(source string) *unstructured.Unstructured {
	kind, name, _ := strings.Cut(source, "/")
	object := new(unstructured.Unstructured)
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	object.SetName(name)
	return object
}

func (c *stateCluster) patch(source, patch string) {
	require.NoError(c, c.objects.Patch(c.Context(), stateObject(source), client.RawPatch(types.MergePatchType, []byte(patch))))
}

// awaitReason waits for the Ready condition of the object's present generation.
func (c *stateCluster) awaitReason(source, reason string) (status v1alpha1.Status) {
	c.Helper()
	require.NoError(c, harness.Await(c.Context(), source+" to be "+reason, func(ctx context.Context) error {
		object := stateObject(source)
		if err := c.objects.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		var typed struct {
			Status v1alpha1.Status `json:"status"`
		}
		require.NoError(c, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
		status = typed.Status
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.Ready)
		if ready == nil || ready.Reason != reason || ready.ObservedGeneration != object.GetGeneration() {
			return fmt.Errorf("it is %+v", ready)
		}
		require.Equal(c, reason == "Applied", ready.Status == metav1.ConditionTrue)
		return nil
	}))
	return status
}

func (c *stateCluster) delete(sources ...string) {
	for _, source := range sources {
		require.NoError(c, c.objects.Delete(c.Context(), stateObject(source)))
	}
}

func (c *stateCluster) awaitGone(sources ...string) {
	for _, source := range sources {
		object := stateObject(source)
		c.await(source+" to go", func() bool {
			return apierrors.IsNotFound(c.objects.Get(c.Context(), client.ObjectKeyFromObject(object), object))
		})
	}
}

func (c *stateCluster) awaitEvent(name, reason, text string) {
	c.await("the event "+reason+" on "+name, func() bool {
		events := harness.Must(c.kube.Client.CoreV1().Events("").List(c.Context(), metav1.ListOptions{}))(c)
		return slices.ContainsFunc(events.Items, func(event corev1.Event) bool {
			return event.InvolvedObject.Name == name && event.Reason == reason && strings.Contains(event.Message, text)
		})
	})
}

func (c *stateCluster) secret(name string) string {
	secret, err := c.kube.Client.CoreV1().Secrets(stateNamespace).Get(c.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ""
	}
	require.NoError(c, err)
	return string(secret.Data["token"])
}
