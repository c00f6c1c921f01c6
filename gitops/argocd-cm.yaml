# Health rules for Argo CD. They replace its built-in ones for these kinds:
#   kubectl -n argocd patch configmap argocd-cm --type=merge --patch-file=argocd-cm.yaml
data:
  resource.customizations.health.apps.kruise.io_CloneSet: &health |
    local status = obj.status or {}
    if obj.metadata.deletionTimestamp ~= nil then
      return { status = "Progressing", message = "it is being deleted" }
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, stalled = conditions.Ready, conditions.Stalled
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Trimtab has not reported on the latest change yet" }
    end
    if stalled ~= nil and stalled.status == "True" then
      return { status = "Degraded", message = stalled.message }
    end
    if ready.status ~= "True" then
      return { status = "Progressing", message = ready.message }
    end
    local suspended = { Paused = true, Held = true, AwaitingApproval = true, TimedPause = true, NoReplicas = true }
    return { status = suspended[ready.reason] and "Suspended" or "Healthy", message = ready.message }
  resource.customizations.health.apps.kruise.io_StatefulSet: *health
  resource.customizations.health.apps.kruise.io_DaemonSet: *health
  resource.customizations.health.apps.kruise.io_UnitedDeployment: *health
  resource.customizations.health.apps.kruise.io_SidecarSet: *health
  resource.customizations.health.apps.kruise.io_BroadcastJob: *health
  resource.customizations.health.apps.kruise.io_EphemeralJob: *health
  resource.customizations.health.apps.kruise.io_ImagePullJob: *health
  resource.customizations.health.apps.kruise.io_ImageListPullJob: *health
  resource.customizations.health.rollouts.kruise.io_Rollout: *health
  resource.customizations.health.rollouts.kruise.io_BatchRelease: *health
  resource.customizations.health.ctrlmesh.kruise.io_VirtualApp: *health
