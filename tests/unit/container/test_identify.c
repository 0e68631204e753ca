#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <sys/stat.h>

#include "../unit.h"
#include "base/io.h"
#include "base/mem.h"
#include "container/identify.h"
#include "container/opaque.h"

#define ID "3f2a9c01b7de3f2a9c01b7de3f2a9c01b7de3f2a9c01b7de3f2a9c01b7de0123"
#define UID "6c1d3a52-0b0e-4c55-9d7e-2f6f4a1b8c90"
#define SLICE_UID "6c1d3a52_0b0e_4c55_9d7e_2f6f4a1b8c90"
#define POD_SLICE                                                                                  \
    "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" SLICE_UID ".slice"
#define TASKS "/run/containerd/io.containerd.runtime.v2.task"
#define PODMAN "/var/lib/containers/storage/overlay-containers"
#define ARGS(literal) ((struct text){(literal), sizeof(literal)})

static char host[32];

static int make_host(void **state)
{
    (void)state;
    strcpy(host, "/tmp/picket-unit-XXXXXX");
    return mkdtemp(host) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int remove_host(void **state)
{
    (void)state;
    return nftw(host, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Makes its folder, and gives the path on this machine. */
static const char *place(const char *path)
{
    static char whole[4096];
    AUTO_FREE char *copy = xasprintf("%s%s", host, path);

    snprintf(whole, sizeof(whole), "%s", copy);
    assert_int_equal(make_folders(dirname(copy), 0755), 0);
    return whole;
}

/* Apostrophes stand for quotation marks. */
static char *json(const char *text)
{
    char *copy = xstrdup(text);

    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

static void put(const char *path, const char *text)
{
    AUTO_FREE char *contents = json(text);

    assert_int_equal(replace_file(AT_FDCWD, place(path), 0644, contents, strlen(contents)), 0);
}

/* Its members, joined by '|', with the id as ID. */
static const char *shown(const struct container *container)
{
    static char text[8192];
    char *at = text;

    for (size_t i = 0; i < WORKLOAD_MEMBERS; i++) {
        struct text member = *workload_member(&container->workload, i);

        if (text_equal(member, text_of(ID)))
            member = text_of("ID");
        at += sprintf(at, "%s%.*s", i ? "|" : "", (int)member.size, member.data ?: "");
    }
    return text;
}

static const char *identify(const char *cgroup)
{
    AUTO_CONTAINER struct container container;

    container_from_cgroup(&container, host, cgroup);
    return shown(&container);
}

static int from_state(struct container *out, const char *state, struct error *error)
{
    AUTO_FREE char *text = json(state);

    return container_from_oci_state(out, host, text_of(text), NULL, error);
}

TEST(a_cgroup_is_known_by_its_name)
{
    static const struct {
        const char *path;
        enum cgroup_kind kind;
        const char *workload;
    } cases[] = {
        {"", CGROUP_OTHER, "||||||||"},
        {"//", CGROUP_OTHER, "||||||||"},
        {"/agents/one", CGROUP_OTHER, "||||||||"},
        {"/agents.slice/", CGROUP_SLICE, "|||||agents.slice|||"},
        {"/agents.slice/agent@1.service", CGROUP_UNIT, "|||||agent@1.service|||"},
        {"/system.slice/_cpu.service/payload", CGROUP_OTHER, "|||||cpu.service|||"},
        {"/system.slice/docker-short.scope", CGROUP_UNIT, "|||||docker-short.scope|||"},
        {"/docker/" ID, CGROUP_CONTAINER, "ID||||||||"},
        {"/docker/" ID "0", CGROUP_OTHER, "||||||||"},
        {"/system.slice/docker-" ID ".scope", CGROUP_CONTAINER, "ID||||docker||||"},
        {"/machine.slice/libpod-" ID ".scope/container", CGROUP_OTHER, "ID||||podman||||"},
        {"/machine.slice/libpod-conmon-" ID ".scope", CGROUP_MONITOR, "ID||||podman||||"},
        {"/a.slice/web.service/libpod-payload-" ID, CGROUP_CONTAINER,
         "ID||||podman|web.service|||"},
        {POD_SLICE, CGROUP_POD, "||||||||" UID},
        {POD_SLICE "/crio-" ID ".scope", CGROUP_CONTAINER, "ID||||cri-o||||" UID},
        {POD_SLICE "/crio-conmon-" ID ".scope", CGROUP_MONITOR, "ID||||cri-o||||" UID},
        {"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod" SLICE_UID
         ".slice/cri-containerd-" ID ".scope",
         CGROUP_CONTAINER, "ID||||containerd||||" UID},
        {"/kubepods/besteffort/pod" UID "/" ID, CGROUP_CONTAINER, "ID||||||||" UID},
        {"/kubepods/pod0123456789abcdef0123456789abcdef", CGROUP_POD,
         "||||||||0123456789abcdef0123456789abcdef"},
        {"/system.slice/kubepods-pod" SLICE_UID ".slice:cri-containerd:" ID, CGROUP_CONTAINER,
         "ID||||containerd||||" UID},
        {"/elsewhere/pod" UID, CGROUP_OTHER, "||||||||"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_string_equal(identify(cases[i].path), cases[i].workload);
        assert_int_equal(container_classify(cases[i].path), cases[i].kind);
    }
}

TEST(docker_is_read_from_its_data_root)
{
    AUTO_CONTAINER struct container container;

    put("/etc/docker/daemon.json", "{'data-root':'/data'}");
    put("/data/containers/" ID "/config.v2.json",
        "{'Name':'/web','Image':'sha256:77','Config':{'Image':'nginx:1'}}");
    put("/data/containers/" ID "/hostconfig.json", "{'Runtime':'runsc-debug'}");
    put(TASKS "/moby/" ID "/config.json",
        "{'root':{'path':'rootfs'},'process':{'user':{'uid':1000},'args':['sh','-c',''],"
        "'env':['HOME=/a','HOME=/home/dev'],'rlimits':[{'hard':18446744073709551615}]}}");
    container_from_cgroup(&container, host, "/docker/" ID);
    assert_string_equal(shown(&container), "ID|web|nginx:1|sha256:77|docker||||");
    assert_string_equal(container.opaque, "gVisor");
    assert_false(container.opaque_claimed);
    assert_string_equal(container.rootfs, TASKS "/moby/" ID "/rootfs");
    assert_string_equal(container.home, "/home/dev");
    assert_int_equal(container.uid, 1000);
    assert_int_equal(container.command.size, 7);
    assert_memory_equal(container.command.data, "sh\0-c\0", 7);
}

TEST(podman_is_read_from_the_list_above_its_bundle)
{
    AUTO_CONTAINER struct container container;
    const char *expected = "ID|web|localhost/web:1|77af|podman||||";
    struct error error;

    put(PODMAN "/containers.json", "[{'id':'other','names':['no']},7]");
    put(PODMAN "/volatile-containers.json",
        "[{'id':'" ID "','names':['web'],'image':'77af',"
        "'metadata':'{\\'image-name\\':\\'localhost/web:1\\'}'}]");
    put(PODMAN "/" ID "/userdata/config.json", "{'annotations':{'io.container.manager':'libpod'}}");
    assert_int_equal(from_state(&container,
                                "{'id':'" ID "','pid':41,'bundle':'" PODMAN "/" ID "/userdata'}",
                                &error),
                     0);
    assert_string_equal(shown(&container), expected);
    assert_int_equal(container.pid, 41);
    assert_string_equal(identify("/machine.slice/libpod-" ID ".scope"), expected);
}

TEST(containerd_names_a_pod_also_without_its_log_folder)
{
    AUTO_CONTAINER struct container container;

    put(TASKS "/k8s.io/" ID "/config.json",
        "{'annotations':{'io.kubernetes.cri.container-name':'app',"
        "'io.kubernetes.cri.image-name':'web:1','io.kubernetes.cri.sandbox-name':'web-0',"
        "'io.kubernetes.cri.sandbox-namespace':'shop','io.kubernetes.cri.sandbox-uid':'other'}}");
    put(TASKS "/k8s.io/" ID "/shim-binary-path", "/opt/bin/containerd-shim-kata-fc-v2");
    container_from_cgroup(&container, host, "/kubepods/pod" UID "/" ID);
    assert_string_equal(shown(&container), "ID|app|web:1||containerd||web-0|shop|" UID);
    assert_string_equal(container.opaque, "Kata Containers");
}

TEST(a_pod_cannot_rename_itself_or_prove_itself_opaque_by_annotations)
{
    AUTO_CONTAINER struct container container;

    put("/var/log/pods/kube-system_dns_0123/x", "");
    put("/var/log/pods/agents_coder-1_" UID "/x", "");
    put("/run/containers/storage/overlay-containers/" ID "/userdata/config.json",
        "{'annotations':{'io.kubernetes.container.name':'app','run.oci.handler':'krun',"
        "'io.kubernetes.cri.container-type':'sandbox','io.kubernetes.cri.container-name':'no',"
        "'io.kubernetes.pod.namespace':'kube-system','io.kubernetes.cri-o.ImageName':'web:1'}}");
    container_from_cgroup(&container, host, POD_SLICE "/crio-" ID ".scope");
    assert_string_equal(shown(&container), "ID|app|web:1||cri-o||coder-1|agents|" UID);
    assert_string_equal(container.opaque, "libkrun");
    assert_true(container.opaque_claimed);
}

TEST(a_file_that_cannot_be_read_costs_only_its_names)
{
    const char *record = "/var/lib/docker/containers/" ID "/config.v2.json";
    AUTO_FREE char *outside = xasprintf("%s/real.json", host);

    put(record, "{'Name':'/web'");
    assert_string_equal(identify("/docker/" ID), "ID||||||||");
    assert_int_equal(truncate(place(record), 1LL << 40), 0);
    assert_string_equal(identify("/docker/" ID), "ID||||||||");
    assert_int_equal(unlink(place(record)) | mkfifo(place(record), 0600), 0);
    assert_string_equal(identify("/docker/" ID), "ID||||||||");

    /* Links are followed within the host's root, and never out of it. */
    put("/real.json", "{'Name':'/web\\u0000x','Config':[],'Image':7}");
    assert_int_equal(unlink(place(record)) | symlink(outside, place(record)), 0);
    assert_string_equal(identify("/docker/" ID), "ID||||||||");
    assert_int_equal(unlink(place(record)) | symlink("/real.json", place(record)), 0);
    assert_string_equal(identify("/docker/" ID), "ID|web|||docker||||");
}

TEST(long_names_and_commands_are_cut)
{
    AUTO_FREE char *config = xasprintf("{'process':{'args':['%09000d','x']}}", 0);
    AUTO_FREE char *oci = xasprintf("{'id':'%09000d','pid':1,'bundle':'/b'}", 0);
    AUTO_CONTAINER struct container container;
    struct error error;

    put("/b/config.json", config);
    assert_int_equal(from_state(&container, oci, &error), 0);
    assert_int_equal(container.workload.container_id.size, CONTAINER_NAME_MAX);
    assert_int_equal(container.command.size, CONTAINER_COMMAND_MAX);
    assert_true(container.command_cut);
}

TEST(a_bad_state_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"", "not JSON"},
        {"[]", "no id"},
        {"{'id':'a','bundle':'/b'}", "no pid"},
        {"{'id':'a','pid':1.5,'bundle':'/b'}", "no pid"},
        {"{'id':'a','pid':4294967297,'bundle':'/b'}", "no pid"},
        {"{'id':'a','pid':1,'bundle':'b'}", "absolute"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_CONTAINER struct container container;
        struct error error;

        assert_int_equal(from_state(&container, cases[i][0], &error), -EINVAL);
        assert_non_null(strstr(error.message, cases[i][1]));
    }
}

TEST(pods_are_chosen_by_pattern_and_a_nameless_one_always)
{
    static const char *const refused[] = {"agents", "/x", "x/", "a/b/c", "Agents/*", "a/b_c"};
    const struct workload pod = {.pod_namespace = text_of("agents"), .pod_name = text_of("c-1")};
    struct error error;

    assert_true(pod_matches(&pod, "agents/*") && pod_matches(&pod, "*/c-[0-9]"));
    assert_false(pod_matches(&pod, "agent/*") || pod_matches(&pod, "agents/c"));
    assert_true(pod_matches(&(struct workload){.pod_uid = text_of(UID)}, "agents/*"));
    assert_false(pod_matches(&(struct workload){.unit = text_of("a.service")}, "*/*"));
    assert_int_equal(pod_pattern_check("team-[!b]*/a.?", &error), 0);
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_int_equal(pod_pattern_check(refused[i], &error), -EINVAL);
}

TEST(opaque_runtimes_are_told_from_their_look_alikes)
{
    const struct {
        const char *path;
        struct text args;
        const char *runtime;
    } cases[] = {
        {"/usr/bin/runsc", ARGS("runsc-sandbox\0boot"), "gVisor"},
        {"/usr/bin/runsc", ARGS("runsc\0list"), ""},
        {"/usr/bin/qemu-system-x86_64", ARGS("kvm\0-m\0001G"), "QEMU"},
        {"/usr/bin/qemu-system-x86_64", ARGS("qemu-system-x86_64\0--version"), ""},
        {"/usr/bin/qemu-aarch64", ARGS("qemu-aarch64\0a.out"), ""},
        {"/firecracker-v1.7.0-x86_64", {0}, "Firecracker"},
        {"/bin/cloud-hypervisor", ARGS("ch\0--kernel\0k"), "Cloud Hypervisor"},
        {"/usr/bin/crun", ARGS("/usr/bin/krun\0run\0a"), "libkrun"},
        {"/usr/bin/krunner", ARGS("krunner"), ""},
        {"/firecracker/bin/make", ARGS("make\0firecracker"), ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_string_equal(opaque_runtime_started(text_of(cases[i].path), cases[i].args) ?: "",
                            cases[i].runtime);
    assert_string_equal(opaque_runtime_named(text_of("io.containerd.runsc.v1")), "gVisor");
    assert_null(opaque_runtime_named(text_of("/opt/kata/bin/runc")));
    assert_null(opaque_runtime_named(text_of("katamari")));
}

#define HOST_TEST(name) cmocka_unit_test_setup_teardown(name, make_host, remove_host)

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(a_cgroup_is_known_by_its_name),
        HOST_TEST(docker_is_read_from_its_data_root),
        HOST_TEST(podman_is_read_from_the_list_above_its_bundle),
        HOST_TEST(containerd_names_a_pod_also_without_its_log_folder),
        HOST_TEST(a_pod_cannot_rename_itself_or_prove_itself_opaque_by_annotations),
        HOST_TEST(a_file_that_cannot_be_read_costs_only_its_names),
        HOST_TEST(long_names_and_commands_are_cut),
        HOST_TEST(a_bad_state_is_refused_with_its_cause),
        cmocka_unit_test(pods_are_chosen_by_pattern_and_a_nameless_one_always),
        cmocka_unit_test(opaque_runtimes_are_told_from_their_look_alikes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
