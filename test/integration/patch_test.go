package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// An API server drops a field that it does not know, so this goes through legate inject.
func TestFieldNewerThanOurTypesStaysOnItsContainer(t *testing.T) {
	t.Parallel()
	command := harness.Must(harness.Legate("legate", "inject", "--config", harness.Must(harness.Sample("values-serverless.yaml"))(t), "-f", "-", "-o", "json"))(t)
	command.Stdin = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {
		"initContainers": [{"name": "migrate", "image": "i", "future": "first"}],
		"containers": [{"name": "a", "image": "i"}, {"name": "b", "image": "i", "future": "second"}]}}`
	result := harness.Must(command.Run(t.Context()))(t)
	require.NoError(t, result.Err())

	type container struct{ Name, Future string }
	var pod struct {
		Spec struct{ InitContainers, Containers []container }
	}
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &pod))
	assert.Equal(t, []container{{contract.InitContainer, ""}, {"migrate", "first"}}, pod.Spec.InitContainers)
	assert.Equal(t, []container{{"a", ""}, {"b", "second"}}, pod.Spec.Containers)
}

func TestPodWithNoNameYetLogsInUnderTheNameItGets(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t))
	spec := harness.AppPod(s.namespace, "")
	spec.GenerateName = "web-6d4cf56db6-"
	pod := s.create(t, spec)

	require.NoError(t, pod.Init(t.Context()))
	description := s.requireToken(t, pod, "app").Description
	assert.Contains(t, description, s.namespace+"/"+pod.Name)
	assert.Contains(t, description, pod.UID)
	require.NoError(t, s.Webhook.Await(t.Context(), "generateName in the log", func(context.Context) error {
		if !strings.Contains(s.Webhook.Output(), spec.GenerateName) {
			return errors.New("not there")
		}
		return nil
	}))
}

func TestAppsOwnInitContainerCanUseTheToken(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t))
	spec := harness.AppPod(s.namespace, "migrating")
	spec.Spec.InitContainers = []corev1.Container{{Name: "migrate", Image: "example.com/migrate:1", Command: []string{"consul", "acl", "token", "read", "-self"}}}
	pod := s.create(t, spec)

	require.Equal(t, []string{contract.InitContainer, "migrate"}, containerNames(pod.Spec.InitContainers))
	require.NoError(t, pod.Init(t.Context()))
	result := harness.Must(pod.Run(t.Context(), "migrate"))(t)
	require.NoError(t, result.Err())
	assert.Contains(t, result.Stdout, "default-"+s.namespace)
}

func TestPodWithoutAutomountLogsInAndItsAppSeesNoKubernetesToken(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t))
	spec := harness.AppPod(s.namespace, "tokenless")
	spec.Spec.AutomountServiceAccountToken = new(false)
	pod := s.create(t, spec)

	require.NoError(t, pod.Init(t.Context()))
	s.requireToken(t, pod, "app")
	bearer := harness.Must(pod.ReadFile(contract.InitContainer, contract.BearerFile))(t)
	for _, mount := range pod.Container("app").VolumeMounts {
		dir := pod.HostPath("app", mount.MountPath)
		for _, file := range harness.Must(os.ReadDir(dir))(t) {
			assert.NotContains(t, string(harness.Must(os.ReadFile(filepath.Join(dir, file.Name())))(t)), bearer, mount.MountPath)
		}
	}
}

// That the Job then completes needs a kubelet; test/e2e shows it.
func TestSidecarOfAJobsPodIsANativeOne(t *testing.T) {
	t.Parallel()
	s := newSite(t, sharedConsul(t), "client: {exposeGossipPorts: true}")
	spec := harness.AppPod(s.namespace, "job")
	spec.Labels = map[string]string{contract.InjectLabel: contract.InjectSidecar}
	spec.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod := s.create(t, spec)

	assert.Equal(t, []string{"app"}, containerNames(pod.Spec.Containers), "a further container would never end")
	assert.Equal(t, new(corev1.ContainerRestartPolicyAlways), pod.Container(contract.SidecarContainer).RestartPolicy)
}

func TestGuaranteedPodStaysSoAndFitsAResourceQuota(t *testing.T) {
	t.Parallel()
	s := newSite(t, sharedConsul(t))
	hard, used := corev1.ResourceList{}, corev1.ResourceList{}
	for _, name := range []corev1.ResourceName{"requests.cpu", "requests.memory", "limits.cpu", "limits.memory"} {
		hard[name], used[name] = resource.MustParse("100Gi"), resource.MustParse("0")
	}
	quotas := s.Kube.Client.CoreV1().ResourceQuotas(s.namespace)
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "quota"}, Spec: corev1.ResourceQuotaSpec{Hard: hard}}
	quota = harness.Must(quotas.Create(t.Context(), quota, metav1.CreateOptions{}))(t)
	quota.Status = corev1.ResourceQuotaStatus{Hard: hard, Used: used} // The quota controller's part.
	harness.Must(quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{}))(t)
	require.NoError(t, harness.Await(t.Context(), "the quota to refuse a pod without resources", func(context.Context) error {
		if _, err := dryRun(t, s.Kube, harness.AppPod(s.namespace, "unbounded")); err == nil || !strings.Contains(err.Error(), "must specify") {
			return errors.Join(errors.New("not refused for that"), err)
		}
		return nil
	}))

	amounts := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("1Gi")}
	for _, mode := range []string{contract.InjectEnabled, contract.InjectSidecar} {
		spec := harness.AppPod(s.namespace, mode)
		spec.Labels = map[string]string{contract.InjectLabel: mode}
		spec.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: amounts, Limits: amounts}
		pod := s.create(t, spec)
		assert.NotEmpty(t, pod.Spec.InitContainers)
		assert.Equal(t, corev1.PodQOSGuaranteed, pod.Status.QOSClass, mode)
	}
}

// The stand-in kubelet runs all as one user, so this checks what lets any user read.
func TestFilesAreReadableWhateverUserEachContainerRunsAs(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t))
	spec, _ := s.agentPod(t)
	spec.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000620000))}
	app := harness.AppPod("", "").Spec.Containers[0]
	app.SecurityContext.RunAsUser = new(int64(1000620001))
	spec.Spec.Containers = append(spec.Spec.Containers, app)
	pod := s.create(t, spec)

	assert.Nil(t, pod.Container(contract.InitContainer).SecurityContext.RunAsUser, "a fixed user is refused where the namespace assigns them")

	// The mask of a strict host must not narrow the modes.
	command := harness.Must(pod.Command(contract.InitContainer))(t)
	command.Path, command.Args = "/bin/sh", slices.Concat([]string{"-c", `umask 077; exec "$0" "$@"`, command.Path}, command.Args)
	require.NoError(t, harness.Must(command.Run(t.Context()))(t).Err())

	for _, dir := range []string{contract.LoginDir, contract.ConfigDir} {
		files := harness.Must(os.ReadDir(pod.HostPath(contract.InitContainer, dir)))(t)
		require.NotEmpty(t, files, dir)
		for _, file := range files {
			assert.Equal(t, fs.FileMode(0o444), harness.Must(file.Info())(t).Mode()&0o444, file.Name())
		}
	}
}

// BenchmarkAdmission shows that it is also quick.
func TestFifteenHundredVariablesKeepTheirOrder(t *testing.T) {
	t.Parallel()
	s := newSite(t, sharedConsul(t))
	spec := harness.AppPod(s.namespace, "many")
	for i := range 1500 {
		spec.Spec.Containers[0].Env = append(spec.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprint("V", i), Value: fmt.Sprintf("$(V%d)", i-1)})
	}
	env := harness.Must(dryRun(t, s.Kube, spec))(t).Spec.Containers[0].Env

	assert.Greater(t, len(env), 1500)
	own := slices.DeleteFunc(env, func(variable corev1.EnvVar) bool { return !strings.HasPrefix(variable.Name, "V") })
	assert.Equal(t, spec.Spec.Containers[0].Env, own)
}
