if not vim.g.loaded_agentls then
  require("agentls").register()
end
